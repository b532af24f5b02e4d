//! The loops that a schedule gives, each with what the dependences say of it.

mod print;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::analysis::graph::{self, Edge, Kind};
use crate::code::{Code, Expr, Node, Var, from_isl, instantiate, walk};
use crate::isl::{Budget, Dim, Error, Map, Result, Schedule, Set, UnionMap};
use crate::reduction::Operator;
use crate::scop::{ArrayId, Scop, StmtId};

/// A scheduled SCoP as loops.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Annotated {
    /// The code.
    pub code: Code<Call>,
    /// One for each [`Node::For`] of the code, in order of appearance.
    pub loops: Vec<LoopFacts>,
}

/// One instance of a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The statement.
    pub statement: StmtId,
    /// The values of its source loops.
    pub iterators: Vec<Expr>,
}

/// What is known of one loop.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopFacts {
    /// The dimension that it scans of the schedule as one map, in which each band member and each
    /// sequence is a dimension. Its counter is [`Var::Counter`] of this.
    pub dimension: u32,
    /// The loop around it, as a position in [`Annotated::loops`].
    pub parent: Option<usize>,
    /// The statements in it, in ascending order.
    pub statements: Vec<StmtId>,
    /// No loop is inside it.
    pub innermost: bool,
    /// It carries no dependence, except perhaps between the updates of a reduction.
    pub parallel: bool,
    /// It is innermost and parallel.
    pub innermost_parallel: bool,
    /// It is parallel, and no loop around it is.
    pub outermost_parallel: bool,
    /// It is parallel only if its `broken_reductions` get partial results or atomic updates.
    pub reduction_parallel: bool,
    /// Its iterations are spread over threads. [`annotate`] sets it on outermost parallel loops that
    /// are not innermost and break no reduction; see [`Annotated::execute_in_parallel`].
    pub executed_in_parallel: bool,
    /// The accumulators that different iterations of a parallel loop update.
    pub broken_reductions: Vec<Reduction>,
    /// For a loop that is not parallel, the least by which its counter differs between two dependent
    /// instances, in the parameters. It is arbitrary for parameters that leave no dependence.
    pub minimal_dependence_distance: Option<Expr>,
}

/// Updates of an array by one operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Reduction {
    /// The array of accumulators.
    pub array: ArrayId,
    /// The operator.
    pub operator: Operator,
}

impl Annotated {
    /// Replaces the choice of the loops that are executed in parallel.
    pub fn execute_in_parallel(&mut self, mut chosen: impl FnMut(&LoopFacts) -> bool) {
        for facts in &mut self.loops {
            facts.executed_in_parallel = chosen(facts);
        }
    }
}

/// Generates the loops of `schedule`, and tests each against the dependences. The tree's own
/// `coincident` flags are not consulted.
pub fn annotate(scop: &Scop, schedule: &Schedule, budget: Budget) -> Result<Annotated> {
    let budget = budget.for_all_of(scop);
    let (edges, times) = budget.spend("dependences", || {
        let edges = graph::edges(scop, &[])?;
        let times = scop.times(schedule)?.into_iter().enumerate();
        let times = times.filter_map(|(index, time)| Some((StmtId(index), time?)));
        Ok((edges, Vec::from_iter(times)))
    })?;
    of_times(scop, &times, &edges, budget).map(|(annotated, _)| annotated)
}

/// The reduction whose updates `edge` joins, if they may swap.
fn reduction(scop: &Scop, edge: &Edge) -> Option<Reduction> {
    let update = scop.statements[edge.source.0].accumulator()?;
    let operator = update.reduction.filter(|_| edge.kind == Kind::Exclusion)?;
    Some(Reduction {
        array: update.array,
        operator,
    })
}

impl Edge {
    /// `{ [d] }`: how far the last coordinate moves from source to sink where the others stay, given
    /// `{ Stmt[i] -> [coordinates] }` for both.
    pub(crate) fn distances(&self, source: &Map, sink: &Map) -> Result<Set> {
        let last = source.dim(Dim::Out)? - 1;
        let mut moves = self.pairs.apply_domain(source)?.apply_range(sink)?;
        for dim in 0..last.cast_signed() {
            moves = moves.equate(Dim::In, dim, Dim::Out, dim)?;
        }
        moves.deltas()?.project_out(Dim::Set, 0, last)
    }
}

/// `{ Stmt[i] -> [outer counters, own counter] }` for the instances in a loop, by statement.
pub(crate) type Iterations = Vec<(StmtId, Map)>;

/// As [`annotate`], from each statement's `{ Stmt[i] -> [t] }`. Also returns each loop's iterations.
pub(crate) fn of_times(
    scop: &Scop,
    times: &[(StmtId, Map)],
    edges: &[Edge],
    budget: Budget,
) -> Result<(Annotated, Vec<Iterations>)> {
    let (code, scanned) = budget.spend("loops", || {
        let numbered = (times.iter().enumerate())
            .map(|(number, (_, time))| time.set_tuple_name(Dim::In, &from_isl::callee(number)));
        from_isl::loops_and_iterations(&UnionMap::union_of(numbered)?, &scop.context)
    })?;
    let code = instantiate(&code, &Default::default(), &mut |call| {
        vec![Node::Leaf(Call {
            statement: times[call.number].0,
            iterators: call.arguments.clone(),
        })]
    });
    let mut loops = Vec::new();
    outline(&code, None, &mut loops);
    if loops.len() != scanned.len() {
        return Err(Error::Failed("isl generated a loop that never runs".into()));
    }

    let mut all = Vec::new();
    for (position, scanned) in scanned.iter().enumerate() {
        let iterations = budget.spend("annotations", || {
            let iterations = by_callee(scop, times, scanned)?;
            test(scop, &mut loops[position], &iterations, edges)?;
            Ok(iterations)
        })?;
        let mut around = std::iter::successors(loops[position].parent, |&at| loops[at].parent);
        let outermost = !around.any(|at| loops[at].parallel);
        let facts = &mut loops[position];
        facts.innermost_parallel = facts.parallel && facts.innermost;
        facts.outermost_parallel = facts.parallel && outermost;
        facts.executed_in_parallel =
            facts.outermost_parallel && !facts.reduction_parallel && !facts.innermost;
        all.push(iterations);
    }
    Ok((Annotated { code, loops }, all))
}

fn by_callee(scop: &Scop, times: &[(StmtId, Map)], scanned: &UnionMap) -> Result<Iterations> {
    let mut iterations = Vec::new();
    for map in scanned.maps()? {
        let name = map.name(Dim::In)?;
        let number = (0..times.len()).find(|&number| Some(from_isl::callee(number)) == name);
        let (id, _) = times[number.ok_or(Error::Failed("isl renamed a statement".into()))?];
        let named = map.set_tuple_name(Dim::In, &scop.statements[id.0].name)?;
        iterations.push((id, named.reset_tuple_id(Dim::Out)?));
    }
    iterations.sort_by_key(|&(id, _)| id);
    Ok(iterations)
}

/// Lists the loops with what their shape says.
fn outline(code: &Code<Call>, parent: Option<usize>, loops: &mut Vec<LoopFacts>) {
    for node in code {
        match node {
            Node::For { var, body, .. } => {
                let (mut statements, mut innermost) = (BTreeSet::new(), true);
                walk(body, &mut |inner| match inner {
                    Node::Leaf(call) => drop(statements.insert(call.statement)),
                    Node::For { .. } => innermost = false,
                    Node::Let(..) | Node::If(..) => {}
                });
                let Var::Counter(dimension) = *var else {
                    unreachable!("isl names its loops `c0`, `c1` and so on");
                };
                loops.push(LoopFacts {
                    dimension,
                    parent,
                    statements: statements.into_iter().collect(),
                    innermost,
                    parallel: false,
                    innermost_parallel: false,
                    outermost_parallel: false,
                    reduction_parallel: false,
                    executed_in_parallel: false,
                    broken_reductions: Vec::new(),
                    minimal_dependence_distance: None,
                });
                outline(body, Some(loops.len() - 1), loops);
            }
            Node::If(_, then, otherwise) => {
                outline(then, parent, loops);
                outline(otherwise, parent, loops);
            }
            Node::Let(..) | Node::Leaf(_) => {}
        }
    }
}

/// Adds what the dependences that the loop carries say.
fn test(scop: &Scop, facts: &mut LoopFacts, iterations: &Iterations, edges: &[Edge]) -> Result<()> {
    let forwards = Map::parse("{ [d] -> [d] : d > 0; [d] -> [-d] : d < 0 }")?;
    let (mut distances, mut broken, mut ordered) = (Vec::new(), BTreeSet::new(), false);
    for edge in edges {
        let of = |id| iterations.iter().filter(move |(own, _)| *own == id);
        for (_, source) in of(edge.source) {
            for (_, sink) in of(edge.sink) {
                let carried = edge.distances(source, sink)?.apply(&forwards)?;
                if !carried.is_empty()? {
                    ordered |= edge.kind == Kind::Order;
                    broken.extend(reduction(scop, edge));
                    distances.push(Ok(carried));
                }
            }
        }
    }
    facts.parallel = !ordered;
    if !ordered {
        facts.reduction_parallel = !broken.is_empty();
        facts.broken_reductions = broken.into_iter().collect();
    } else if let Some(distances) = Set::union_of(distances)? {
        facts.minimal_dependence_distance = Some(least(&distances)?);
    }
    Ok(())
}

/// The least of `{ [d] }`, which are positive.
fn least(distances: &Set) -> Result<Expr> {
    // Most often it is 1, which is far cheaper to confirm than to find.
    let adjacent = distances.fix_si(Dim::Set, 0, 1)?.params()?;
    if distances.params()?.is_subset(&adjacent)? {
        return Ok(1.into());
    }
    from_isl::value(&distances.dim_min(0)?)
}
