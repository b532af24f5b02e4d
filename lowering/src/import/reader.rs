//! Reads operations into a [`Source`], or says why they cannot be in a SCoP. It changes no IR.

mod accesses;
mod units;

use super::condition::Condition;
use super::expr::Atom;
use super::linearised;
use super::refusal::{Reason, Refusal};
use super::scope::Scope;
use super::source::{Kind, Source, SourceLoop};
use crate::loops::{counted_loops, holds_loop, is_counted_loop, is_loop};
use crate::operations::{self, as_memory_op, is_branch};
use crate::views;
use polyacc_dialects::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};

/// Each such guard may double the pieces of a dependence. A nest with more has them all inside its statements.
const MAX_INTRICATE_GUARDS: usize = 4;

type Result<'c, T = ()> = std::result::Result<T, Refusal<'c>>;

#[derive(Default)]
pub(super) struct Reader<'c> {
    source: Source<'c>,
    scope: Scope<'c>,
    /// The loops around the current operation that have an iterator.
    loops: Vec<usize>,
    /// The branches on data around it, outermost first.
    guards: Vec<Op<'c>>,
    /// Whether the next unit joins the last segment.
    in_segment: bool,
    /// The operation of the SCoP's own block that is being read.
    current: Option<Op<'c>>,
    /// For each array, the first operation of the SCoP's block that accesses it.
    first_users: HashMap<usize, Op<'c>>,
    /// Whether an array is the buffer behind each view that has been met.
    seen_through: HashMap<Value<'c>, bool>,
    /// Values that are loaded between the nests, or computed from such values and no other load.
    late: HashSet<Value<'c>>,
    /// Values that depend on what a nest loads.
    data: HashSet<Value<'c>>,
    /// Whether an assertion may have stopped the program by now.
    has_asserted: bool,
    intricate: Intricate,
}

/// The guards of a nest that are not convex, or that bring a parameter of their own.
#[derive(Default)]
struct Intricate {
    count: usize,
    parameters: BTreeSet<Atom>,
    /// Whether they are all taken as conditions on data.
    are_too_many: bool,
}

impl Intricate {
    /// Counts a guard among the `constraints` around it, if it is intricate. Says whether it is one too many.
    fn add(&mut self, guard: &Condition, constraints: &[Condition]) -> bool {
        let around = Vec::from_iter(constraints.iter().flat_map(Condition::variables));
        let own = Vec::from_iter(
            guard
                .variables()
                .into_iter()
                .filter(|atom| atom.is_invariant() && !around.contains(atom)),
        );
        let is_convex = !guard
            .clone()
            .conjuncts()
            .iter()
            .any(|part| matches!(part, Condition::Any(_)));
        let known = self.parameters.len();
        self.parameters.extend(own.iter().map(|&atom| atom.clone()));
        self.count += usize::from(!is_convex || self.parameters.len() > known);
        self.are_too_many && !(is_convex && own.is_empty())
    }
}

impl<'c> Reader<'c> {
    /// Adds the next operation of the SCoP's own block. After a refusal, add no more.
    pub fn top_level(&mut self, op: Op<'c>) -> Result<'c> {
        let has_many_branches =
            op.walk().into_iter().filter(|&op| is_branch(op)).count() > MAX_INTRICATE_GUARDS;
        let are_too_many = has_many_branches && {
            let mut trial = Self::default();
            trial.read(op).is_ok() && trial.intricate.count > MAX_INTRICATE_GUARDS
        };
        self.intricate = Intricate {
            are_too_many,
            ..Intricate::default()
        };
        self.read(op)
    }

    fn read(&mut self, op: Op<'c>) -> Result<'c> {
        self.current = Some(op);
        // These run whatever the loops before them do, so they may move even if they can trap.
        let can_move = match op.name() {
            "memref.alloc" => true,
            "memref.alloca" => !self.has_asserted || op.operands().is_empty(),
            _ => !self.has_asserted && operations::is_function_of_operands(op),
        };
        if can_move && self.is_invariant(op) || self.can_hoist(op) {
            self.source.hoisted.push(op);
        } else if op.is("memref.dealloc") && self.is_invariant(op) {
            self.source.sunk.push(op);
        } else if operations::is_allocation(op) || views::is_view(op) {
            return Err(Reason::Late.at(op));
        } else {
            self.op(op)?;
            self.late.extend(op.results());
            self.check_shared_buffers(op)?;
            linearised::check(&self.source, &self.scope.params)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<'c, Source<'c>> {
        let mut source = Source {
            params: self.scope.params,
            forbidden: self.scope.forbidden,
            ..self.source
        };
        linearised::resolve(&mut source)?;
        Ok(source)
    }

    fn is_invariant(&self, op: Op<'c>) -> bool {
        (op.operands().iter()).all(|operand| !self.scope.inner.contains(operand))
    }

    fn can_hoist(&self, op: Op<'c>) -> bool {
        operations::is_speculatable(op) && self.is_invariant(op)
    }

    fn op(&mut self, op: Op<'c>) -> Result<'c> {
        if self.set_aside(op)? {
            return Ok(());
        }
        self.check_symbols(op)?;
        match op.name() {
            _ if is_counted_loop(op) => self.counted_loop(op),
            _ if is_branch(op) => self.branch(op),
            "memref.alloca_scope" if op.results().is_empty() && self.guards.is_empty() => {
                self.block(op.body())
            }
            "scf.while" | "scf.index_switch" => self.opaque(op, Reason::OtherLoop.at(op)),
            _ if is_loop(op) => Err(Reason::OtherLoop.at(op)),
            _ => self.whole(op),
        }
    }

    /// Reads all of a block but its terminator.
    fn operations(&mut self, block: Block<'c>) -> Result<'c> {
        let mut ops = block.ops();
        ops.pop_if(|last| block.terminator() == Some(*last));
        ops.into_iter().try_for_each(|op| self.op(op))
    }

    fn block(&mut self, block: Block<'c>) -> Result<'c> {
        self.in_segment = false;
        self.operations(block)?;
        self.in_segment = false;
        Ok(())
    }

    fn counted_loop(&mut self, op: Op<'c>) -> Result<'c> {
        let loops = counted_loops(op).ok_or(Reason::UnknownOperation.at(op))?;
        if !op.results().is_empty() {
            units::check_types(op)?;
            return Err(Reason::CarriesValues.at(op));
        }
        let (mark, first) = (self.scope.mark(), self.source.units.len());
        let entered = self.scope.attempt(|scope| {
            let mut entered = Vec::new();
            for each in &loops {
                entered.extend(
                    scope
                        .enter_loop(each)?
                        .into_iter()
                        .map(|lattice| SourceLoop {
                            units: first..first,
                            is_parallel: each.is_parallel,
                            lattice,
                        }),
                );
            }
            Ok(entered)
        });
        let entered = match entered {
            Ok(entered) => entered,
            Err(reason) => {
                self.scope.leave(&mark);
                return self.opaque(op, reason.at(op));
            }
        };
        for each in entered {
            self.loops.push(self.source.loops.len());
            self.source.loops.push(each);
        }
        self.block(op.body())?;
        for id in self.loops.split_off(mark.depth) {
            self.source.loops[id].units.end = self.source.units.len();
        }
        self.scope.leave(&mark);
        Ok(())
    }

    /// An affine condition becomes part of the domains, if that makes their accesses more exact.
    fn branch(&mut self, op: Op<'c>) -> Result<'c> {
        units::check_types(op)?;
        let inside = op.walk();
        let has_control = holds_loop(op) || inside.iter().any(|op| op.is("cf.assert"));
        let accesses = Vec::from_iter(inside.iter().filter(|&&op| as_memory_op(op).is_some()));
        let has_access = !accesses.is_empty();
        // As in `i > 0 ? A[i - 1] : 0`, which is better left in the statement that uses it.
        let only_selects =
            !op.results().is_empty() && accesses.iter().all(|&&op| self.is_table_look_up(op));
        let mut is_left_inside = false;
        if self.guards.is_empty() && (has_control || has_access && !only_selects) {
            let condition = self.scope.affine(|scope| {
                let condition = scope.branch_condition(op)?;
                let matters = has_control || op.is("affine.if") || !condition.is_invariant();
                is_left_inside = matters
                    && !holds_loop(op)
                    && self.intricate.add(&condition, &scope.constraints);
                let matters = matters && !is_left_inside;
                matters.then_some(condition).ok_or(Reason::NotAffine)
            });
            if let Ok(condition) = condition {
                return self.affine_branch(op, condition);
            }
        }
        if holds_loop(op) {
            let first_loop = inside.into_iter().find(|&op| is_loop(op)).unwrap_or(op);
            return self.opaque(op, Reason::LoopUnderCondition.at(first_loop));
        }

        let is_one_sided = op.is("scf.if") && op.entry(1).is_none() && self.guards.is_empty();
        let implied = match is_one_sided && has_access && !is_left_inside {
            true => self.scope.implied_by(op.operand(0)),
            false => Vec::new(),
        };
        let (mark, stays_in_segment) = (self.scope.mark(), implied.is_empty());
        self.scope.constraints.extend(implied);
        self.in_segment &= stays_in_segment;
        self.branch_on_data(op)?;
        self.in_segment &= stays_in_segment;
        self.scope.leave(&mark);
        Ok(())
    }

    fn affine_branch(&mut self, op: Op<'c>, condition: Condition) -> Result<'c> {
        let mut scalars = Vec::new();
        for (position, result) in op.results().into_iter().enumerate() {
            if result.is_used() {
                scalars.push((position, self.source.add_scalar(result)));
            }
        }
        let (mark, conditions) = (self.scope.mark(), [condition.not(), condition]);
        for (branch, condition) in op.blocks().into_iter().zip(conditions.into_iter().rev()) {
            self.scope.constraints.extend(condition.conjuncts());
            self.in_segment = false;
            self.operations(branch)?;
            if let Some(end) = branch.terminator() {
                for &(position, scalar) in &scalars {
                    self.pass_through(end, Kind::Give(end.operand(position)), scalar);
                }
            }
            self.in_segment = false;
            self.scope.leave(&mark);
        }
        for (position, scalar) in scalars {
            self.pass_through(op, Kind::Take(op.result(position)), scalar);
        }
        Ok(())
    }

    fn branch_on_data(&mut self, op: Op<'c>) -> Result<'c> {
        self.guards.push(op);
        for branch in op.blocks() {
            self.operations(branch)?;
        }
        for (position, result) in op.results().into_iter().enumerate() {
            let mut unit = self.start_unit(op, Kind::Chosen(result));
            let ends = op.blocks().into_iter().filter_map(Block::terminator);
            unit.inputs.extend(ends.map(|end| end.operand(position)));
            self.add_unit(unit);
        }
        self.guards.pop();
        Ok(())
    }

    /// Deals with `op` if no statement is to hold it.
    fn set_aside(&mut self, op: Op<'c>) -> Result<'c, bool> {
        match op.name() {
            _ if self.can_hoist(op) => self.source.hoisted.push(op),
            _ if operations::is_allocation(op) => self.allocation(op)?,
            _ if views::is_view(op) => self.scope.inner.extend(op.results()),
            "memref.dealloc" => return Ok(self.is_local(views::root(op.operand(0)))),
            "affine.prefetch" | "memref.prefetch" => self.check_symbols(op)?,
            "cf.assert" => return Ok(self.assume(op)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The model leaves an assertion out, and the host runs if it would fail. One on data stays in a statement.
    fn assume(&mut self, op: Op<'c>) -> bool {
        let (test, message) = (op.operand(0), op.string("msg").unwrap_or_default());
        let reason = format!("{}{message}", super::FAILED_ASSERTION);
        if test.as_constant().is_some_and(|constant| constant != 0) {
            return true;
        }
        self.has_asserted = true;
        if test.as_constant().is_none() && self.is_invariant(op) {
            self.source.assumed.push((test, reason));
            return true;
        }
        let holds = self
            .guards
            .is_empty()
            .then(|| self.scope.affine(|scope| scope.condition(test)).ok());
        match holds.flatten() {
            Some(holds) => self.scope.forbid(holds.not(), &reason),
            None => drop(self.source.assertions.insert(op)),
        }
        !self.source.assertions.contains(&op)
    }

    /// A value that is a symbol only because it is defined at the top of the function would not be
    /// one in the `original` region.
    fn check_symbols(&self, op: Op<'c>) -> Result<'c> {
        let mut operands = operations::map_operands(op);
        operands.retain(|_| !operations::is_affine_arithmetic(op));
        self.check_not_late(op, &operands)
    }

    /// A size that is loaded between two nests is better a parameter of a second SCoP.
    fn check_not_late(&self, op: Op<'c>, values: &[Value<'c>]) -> Result<'c> {
        match values.iter().any(|value| self.late.contains(value)) {
            true => Err(Reason::Late.at(op)),
            false => Ok(()),
        }
    }
}
