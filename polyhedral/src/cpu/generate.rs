//! The code of a plan: isl's loops, each made what its role says.

use std::collections::BTreeSet;
use std::ptr;

use super::jam::Kernel;
use super::plan::{self, Part, Role};
use super::program::{Loop, Operation, Program};
use super::register_tiles;
use super::storage::Layout;
use super::{Config, OnFailure};
use crate::SubscriptBounds;
use crate::check::Placements;
use crate::code::from_isl::{self, Call};
use crate::code::{Address, Instance, Place};
use crate::code::{Bindings, Code, Cond, Expr, Node, Var, guarded, instantiate, walk};
use crate::isl::{Budget, Dim, Result, Schedule, UnionMap};
use crate::offload::{self, Refusal, range};
use crate::scop::{Access, AccessKind, ArrayId, Scop, Statement, Storage};

/// The partial results of a reduction. Their number is fixed, so that the bits of the result do not
/// depend on the number of threads.
const PARTIALS: i64 = 64;
/// The elements from one partial result to the next, which keeps them in different cache lines.
const PARTIAL_PITCH: i64 = 16;

/// An instance, and the position of its part.
pub(super) type Leaf = (usize, Instance);

pub(super) fn program(
    scop: &Scop,
    schedule: Schedule,
    parts: &[Part],
    config: Config,
    budget: Budget,
) -> std::result::Result<Program, Refusal> {
    let whole = budget.for_all_of(scop);
    let mut loops = Vec::new();
    for nest in whole.spend("nests", || nests(parts))? {
        loops.push(whole.spend("loops", || from_isl::loops(&nest, &scop.context))?);
    }
    let apart = Vec::from_iter(
        loops
            .iter()
            .flat_map(|nest| on_different_threads(nest, parts)),
    );
    let mut layout = Layout::default();
    for id in (0..scop.arrays.len()).map(ArrayId) {
        budget.spend("storage", || layout.add(scop, parts, &apart, id))?;
    }
    let (mut code, mut runs) = (Vec::new(), Vec::new());
    let generic = whole.spend("subscripts", || {
        for part in parts {
            runs.push(from_isl::condition(
                &part.time.domain()?.params()?,
                &scop.context,
            )?);
        }
        (parts
            .iter()
            .map(|part| in_source_loops(scop, part, &layout)))
        .collect::<Result<Vec<_>>>()
    })?;
    for nest in &loops {
        code.extend(instantiate(nest, &Bindings::new(), &mut |call: &Call| {
            let iterators = (0..).map(Var::Time).zip(call.arguments.iter().cloned());
            let instance = generic[call.number]
                .clone()
                .substitute(&iterators.collect());
            vec![Node::Leaf((call.number, instance))]
        }));
    }

    let work = offload::work(scop, budget)?;
    let requirements = offload::requirements(scop, budget)?;
    let outlives_assertions =
        config.on_failure == OnFailure::Flag && scop.statements.iter().any(|own| own.asserts);
    // A host array that is only read is where the source has it, so any subscript means the same.
    let needs_check = |access: &Access| {
        outlives_assertions
            || scop.arrays[access.array.0].storage == Storage::Temporary
            || scop
                .accesses()
                .any(|(_, other)| other.array == access.array && other.kind.writes())
    };
    let mut bounds = whole.spend("bounds", || SubscriptBounds::new(scop, needs_check))?;
    if outlives_assertions {
        bounds = bounds.with_assertions(scop);
    }
    let limit = range::wide_parameter_limit(&layout.arrays, &requirements, &work, &code, operands);

    let mut writer = Writer {
        scop,
        parts,
        config,
        runs,
        layout,
        registers: Vec::new(),
    };
    let body = writer.code(&code);
    let placements = budget.spend("placements", || plan::placements(parts))?;
    Ok(Program {
        schedule,
        parameter_limit: limit.ok_or(Refusal::Overflow)?,
        requirements,
        bounds,
        work,
        arrays: writer.layout.arrays,
        locals: writer.layout.locals,
        registers: writer.registers,
        body,
        setbacks: Vec::new(),
        threads: budget.spend("placements", || Placements::of_blocks(placements.clone()))?,
        lanes: Placements::new(&placements)?,
    })
}

fn operands((_, instance): &Leaf) -> Vec<&Expr> {
    let addresses = instance.places.iter().flat_map(|place| match place {
        Place::Memory(address) => address.indices(),
        _ => &[],
    });
    addresses.chain(&instance.iterators).collect()
}

/// `{ callee[i] -> [t] }` for each step of the outermost sequence, which isl is quicker to take alone.
fn nests(parts: &[Part]) -> Result<Vec<UnionMap>> {
    let mut numbered = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        let has_dims = part.time.dim(Dim::Out)? > 0;
        let range = has_dims
            .then(|| part.time.range()?.static_range(0))
            .transpose()?
            .flatten();
        let step = range.filter(|(low, high)| low == high);
        numbered.push((
            step,
            part.time
                .set_tuple_name(Dim::In, &from_isl::callee(number))?,
        ));
    }
    let is_sequence = numbered.iter().all(|(step, _)| step.is_some());
    numbered.sort_by_key(|&(step, _)| step);
    let steps = numbered.chunk_by(|one, next| !is_sequence || one.0 == next.0);
    steps
        .map(|step| UnionMap::union_of(step.iter().map(|(_, time)| Ok(time.clone()))))
        .collect()
}

/// The pairs of parts that may be on different threads even within one iteration of a parallel loop.
/// isl takes a part out of a loop if it can run wholly before or after the others.
fn on_different_threads(nest: &Code<Call>, parts: &[Part]) -> BTreeSet<[usize; 2]> {
    let (mut forks, mut inside, mut outside) = (Vec::new(), Vec::new(), BTreeSet::new());
    walk(nest, &mut |node| match node {
        Node::For { var, body, .. } => {
            let mut forked = BTreeSet::new();
            walk(body, &mut |node| {
                if let Node::Leaf(call) = node
                    && parts[call.number].fork().map(Var::Counter) == Some(*var)
                {
                    forked.insert(call.number);
                    inside.push(ptr::from_ref(call));
                }
            });
            forks.push(forked);
        }
        Node::Leaf(call) if !inside.contains(&ptr::from_ref(call)) => {
            outside.insert(call.number);
        }
        _ => {}
    });
    // What is outside may be in several places.
    let others = Vec::from_iter(
        forks
            .iter()
            .cloned()
            .chain(outside.into_iter().map(|part| [part].into())),
    );
    let mut pairs = BTreeSet::new();
    for (one, other) in forks
        .iter()
        .flat_map(|one| others.iter().map(move |other| (one, other)))
    {
        for &part in one.difference(other) {
            pairs.extend(other.difference(one).map(|&stranger| [part, stranger]));
        }
    }
    pairs
}

/// An instance of a part's statement whose source loops are [`Var::Time`].
fn in_source_loops(scop: &Scop, part: &Part, layout: &Layout) -> Result<Instance> {
    let statement: &Statement = &scop.statements[part.statement.0];
    let places = statement.accesses.iter().map(|access| {
        let affine = access.affine_part()?.intersect_domain(&statement.domain)?;
        let mut subscripts = from_isl::outputs(&affine)?;
        for &dim in &access.indirect {
            subscripts.insert(dim as usize, Var::Indirect(dim).into());
        }
        Ok(Place::Memory(layout.address(access.array, subscripts)))
    });
    Ok(Instance {
        statement: part.statement,
        iterators: (0..statement.depth()?)
            .map(|dim| Var::Time(dim).into())
            .collect(),
        places: places.collect::<Result<_>>()?,
    })
}

struct Writer<'a> {
    scop: &'a Scop,
    parts: &'a [Part],
    config: Config,
    /// For each part, whether it has an instance.
    runs: Vec<Cond>,
    layout: Layout,
    registers: Vec<ArrayId>,
}

impl Writer<'_> {
    fn code(&mut self, code: &Code<Leaf>) -> Code<Operation> {
        code.iter().flat_map(|node| self.node(node)).collect()
    }

    fn node(&mut self, node: &Node<Leaf>) -> Code<Operation> {
        let (var, first, last, step, body) = match node {
            Node::Let(var, value) => return vec![Node::Let(*var, value.clone())],
            Node::If(condition, then, otherwise) => {
                return vec![Node::If(
                    condition.clone(),
                    self.code(then),
                    self.code(otherwise),
                )];
            }
            Node::Leaf((_, instance)) => {
                return vec![Node::Leaf(Operation::Compute(instance.clone()))];
            }
            Node::For {
                var,
                first,
                last,
                step,
                body,
            } => (*var, first, last, *step, body),
        };
        let mut leaves = Vec::new();
        walk(body, &mut |node| {
            if let Node::Leaf(leaf) = node {
                leaves.push(leaf);
            }
        });
        let part = &self.parts[leaves[0].0];
        // The parts in a loop agree on every dimension up to its own, and so on its role.
        let role = match var {
            Var::Counter(dim) => part.roles.get(&dim).copied(),
            _ => None,
        };
        if let Some(Role::Kernel(_)) = role
            && let Some(kernel) = Kernel::of(self.scop, part, node)
        {
            let tiled = register_tiles::code(&kernel, self.config, &mut self.registers);
            return tiled.unwrap_or_else(|| kernel.code(&mut self.registers));
        }
        let (first, last) = (first.clone(), last.clone());
        if role == Some(Role::Partials) {
            return self.partials(var, (first, last), step, body, leaves[0]);
        }
        let balanced = is_balanced(var, body);
        let body = self.code(body);
        if role == Some(Role::Threads) {
            let each = Loop {
                var,
                first,
                last,
                step,
                body,
            };
            return vec![Node::Leaf(Operation::Threads { each, balanced })];
        }
        vec![Node::For {
            var,
            first,
            last,
            step,
            body,
        }]
    }

    /// Deals a loop's iterations out to partial results, and then adds those up in order.
    fn partials(
        &mut self,
        var: Var,
        (first, last): (Expr, Expr),
        step: i64,
        body: &Code<Leaf>,
        (part, instance): &Leaf,
    ) -> Code<Operation> {
        let accesses = &self.scop.statements[instance.statement.0].accesses;
        let mut places = accesses.iter().zip(&instance.places);
        let (array, operator, into) = places
            .find_map(|(access, place)| match place {
                Place::Memory(address) => Some((access.array, access.reduction?, address.clone())),
                _ => None,
            })
            .expect("only a reduction has partial results");
        let scratch = self
            .layout
            .scratch(self.scop, array, PARTIALS * PARTIAL_PITCH);
        let number = Var::Wave(0);
        let partial = Address::Global(scratch, vec![Expr::from(number) * PARTIAL_PITCH]);
        let body = instantiate(body, &Bindings::new(), &mut |leaf: &Leaf| {
            let mut leaf = leaf.clone();
            for (access, place) in accesses.iter().zip(&mut leaf.1.places) {
                if access.reduction.is_some() {
                    *place = Place::Memory(partial.clone());
                }
            }
            vec![Node::Leaf(leaf)]
        });
        let highest = Expr::least([(PARTIALS - 1).into(), (&last - &first).floor_div(step)]);
        let own_share = Node::For {
            var,
            first: first + Expr::from(number) * step,
            last,
            step: step * PARTIALS,
            body: self.code(&body),
        };
        let each = Loop {
            var: number,
            first: 0.into(),
            last: highest.clone(),
            step: 1,
            body: vec![
                Node::Leaf(Operation::Reset(partial.clone(), operator)),
                own_share,
            ],
        };
        let total = Node::For {
            var: number,
            first: 0.into(),
            last: highest,
            step: 1,
            body: vec![Node::Leaf(Operation::Combine {
                operator,
                into,
                from: partial,
                is_conditional: accesses
                    .iter()
                    .any(|access| access.kind == AccessKind::MayWrite),
            })],
        };
        let terms = Node::Leaf(Operation::Threads {
            each,
            balanced: false,
        });
        guarded(self.runs[*part].clone(), vec![terms, total])
    }
}

/// Whether what `body` runs is much the same for every value of `var`.
fn is_balanced(var: Var, body: &Code<Leaf>) -> bool {
    let mut balanced = true;
    walk(body, &mut |node| {
        balanced &= !node
            .operands(|_| Vec::new())
            .iter()
            .any(|expr| expr.mentions(var));
    });
    balanced
}
