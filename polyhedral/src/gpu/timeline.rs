//! A SCoP seen through its schedule: statements, references and dependences, all in one space of
//! times `[t0, t1, ...]`. The mapper then only has to say what each dimension of time becomes.

use std::collections::BTreeMap;

use crate::code::{Expr, Var, from_isl};
use crate::declared::is_trusted;
use crate::dependences::{Dependences, by_statement, flow};
use crate::isl::{Budget, Dim, Map, Result, Schedule, Set, tuple};
use crate::privatise::private_temporaries;
use crate::reduction::Operator;
use crate::scop::{Access, AccessKind, Array, ArrayId, Scop, Statement, StmtId, Storage};

pub(super) struct Timeline<'a> {
    pub(super) scop: &'a Scop,
    /// The number of dimensions of time.
    pub(super) dims: u32,
    /// The statements that run.
    pub(super) statements: BTreeMap<StmtId, Timed>,
    pub(super) edges: Vec<Edge>,
}

pub(super) struct Timed {
    /// `{ Stmt[i] -> [t] }`
    pub(super) time: Map,
    /// `{ [t] }`: when it runs.
    pub(super) times: Set,
    /// Its source loops, in [`Var::Time`].
    pub(super) iterators: Vec<Expr>,
    /// One for each access.
    pub(super) references: Vec<Reference>,
}

pub(super) struct Reference {
    pub(super) kind: AccessKind,
    pub(super) reduction: Option<Operator>,
    pub(super) element: Element,
    /// `{ [t] -> Array[a] }`
    pub(super) touches: Map,
}

impl Reference {
    pub(super) fn is_atomic(&self) -> bool {
        let is_indirect = |subscript: &Expr| {
            subscript
                .variables()
                .iter()
                .any(|var| matches!(var, Var::Indirect(_)))
        };
        self.reduction.is_some() && self.element.subscripts.iter().any(is_indirect)
    }
}

/// An array element as a function of time. Equal elements are the same at every time, unless they
/// are indirect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Element {
    pub(super) array: ArrayId,
    /// In [`Var::Time`].
    pub(super) subscripts: Vec<Expr>,
}

impl Element {
    /// Whether `subscript` may change along `dim`.
    fn changes(subscript: &Expr, dim: u32) -> bool {
        let changes = |var| matches!(var, Var::Indirect(_)) || var == Var::Time(dim);
        subscript.variables().into_iter().any(changes)
    }

    /// Whether `dims` decide `subscript`.
    pub(super) fn is_fixed(subscript: &Expr, dims: &[u32]) -> bool {
        subscript.variables().into_iter().all(|var| match var {
            Var::Time(dim) => dims.contains(&dim),
            other => !matches!(other, Var::Indirect(_)),
        })
    }

    pub(super) fn is_fixed_by(&self, dims: &[u32]) -> bool {
        self.subscripts
            .iter()
            .all(|subscript| Self::is_fixed(subscript, dims))
    }

    pub(super) fn depends_on(&self, dim: u32) -> bool {
        self.subscripts
            .iter()
            .any(|subscript| Self::changes(subscript, dim))
    }

    /// How far it moves in memory for a step along `dim`, if it stays within a row.
    pub(super) fn stride(&self, dim: u32) -> Option<i64> {
        let Some((last, outer)) = self.subscripts.split_last() else {
            return Some(0);
        };
        let same_row = !outer.iter().any(|subscript| Self::changes(subscript, dim));
        let stride = last
            .stride(Var::Time(dim))
            .filter(|&stride| stride != 0 || !Self::changes(last, dim));
        stride.filter(|_| same_row)
    }
}

/// What an [`Edge`] asks of its two ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// The source goes first.
    Order,
    /// They are updates of one accumulator, which may not run at once.
    Exclusion,
    /// They should stay in one loop, so that the temporary between them stays in one thread.
    Tie,
}

/// The dependences from one statement to another.
#[derive(Clone)]
pub(super) struct Edge {
    pub(super) source: StmtId,
    pub(super) sink: StmtId,
    pub(super) link: Link,
    /// `{ [sink's time - source's time] }`
    distances: Set,
}

impl Edge {
    /// Whether both ends are always at the same point of `dim`.
    pub(super) fn stays_at(&self, dim: u32) -> Result<bool> {
        // A subset test would need the set's divisions made explicit, which can take minutes.
        Ok(self
            .distances
            .lower_bound_si(Dim::Set, dim, 1)?
            .is_empty()?
            && self
                .distances
                .upper_bound_si(Dim::Set, dim, -1)?
                .is_empty()?)
    }

    /// What remains once a sequential loop has taken care of `dim`.
    pub(super) fn within_iteration(&self, dim: u32) -> Result<Option<Self>> {
        let distances = self.distances.fix_si(Dim::Set, dim, 0)?;
        Ok((!distances.is_empty()?).then_some(Self { distances, ..*self }))
    }
}

impl Timed {
    fn new(statement: &Statement, time: Map) -> Result<Self> {
        let instance = time.reverse()?;
        let references = statement.accesses.iter().map(|access| {
            let touches = instance.apply_range(&access.function)?;
            let mut subscripts = from_isl::outputs(&instance.apply_range(&access.affine_part()?)?)?;
            for &dim in &access.indirect {
                subscripts.insert(dim as usize, Var::Indirect(dim).into());
            }
            let element = Element {
                array: access.array,
                subscripts,
            };
            Ok(Reference {
                kind: access.kind,
                reduction: access.reduction,
                element,
                touches,
            })
        });
        Ok(Self {
            times: time.range()?.coalesce()?,
            iterators: from_isl::outputs(&instance)?,
            references: references.collect::<Result<_>>()?,
            time,
        })
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn new(
        scop: &'a Scop,
        schedule: &Schedule,
        dependences: &Dependences,
        budget: Budget,
    ) -> Result<Self> {
        let (mut statements, mut dims) = (BTreeMap::new(), 0);
        for (index, time) in budget
            .for_all_of(scop)
            .spend("times", || scop.times(schedule))?
            .into_iter()
            .enumerate()
        {
            if let Some(time) = time {
                dims = time.dim(Dim::Out)?;
                let timed =
                    budget.spend("subscripts", || Timed::new(&scop.statements[index], time))?;
                statements.insert(StmtId(index), timed);
            }
        }
        let edges = budget.for_all_of(scop).spend("distances", || {
            let private = private_temporaries(scop)?;
            let ties = flow(scop, |access| private.contains(&access.array))?.pairs;
            let is_atomic = |id: StmtId| {
                scop.statements[id.0]
                    .accumulator()
                    .is_some_and(Access::is_atomic)
            };
            let mut edges = Vec::new();
            for (link, relation) in [
                (Link::Order, &dependences.ordered()?),
                (Link::Exclusion, &dependences.commuting),
                (Link::Tie, &ties),
            ] {
                for (source, sink, pairs) in by_statement(scop, relation)? {
                    if link != Link::Exclusion || !is_atomic(source) || !is_atomic(sink) {
                        let times = pairs.apply_domain(&statements[&source].time)?;
                        let distances = times.apply_range(&statements[&sink].time)?.deltas()?;
                        edges.push(Edge {
                            source,
                            sink,
                            link,
                            distances,
                        });
                    }
                }
            }
            Ok(edges)
        })?;
        Ok(Self {
            scop,
            dims,
            statements,
            edges,
        })
    }

    pub(super) fn element_bytes(&self, array: ArrayId) -> i64 {
        self.scop.arrays[array.0].element_bytes.into()
    }

    /// Whether `array` is a scalar that the SCoP only reads, which kernels take as an argument.
    pub(super) fn is_value(&self, array: ArrayId) -> bool {
        let Array { rank, storage, .. } = self.scop.arrays[array.0];
        let written = || {
            self.scop
                .accesses()
                .any(|(_, a)| a.array == array && a.kind.writes())
        };
        rank == 0 && storage != Storage::Temporary && !written()
    }

    /// Whether `reference` must store only where the source does. In a trusted array, other points
    /// may have the same element as long as their conditions fail.
    pub(super) fn is_contended(&self, reference: &Reference) -> bool {
        reference.kind == AccessKind::MayWrite && is_trusted(self.scop, reference.element.array)
    }

    pub(super) fn references(
        &self,
        statements: impl IntoIterator<Item = StmtId>,
    ) -> impl Iterator<Item = &Reference> {
        statements
            .into_iter()
            .flat_map(|id| &self.statements[&id].references)
    }

    /// `{ [t] }`: when any of `statements` runs.
    pub(super) fn times(&self, statements: impl IntoIterator<Item = StmtId>) -> Result<Set> {
        self.union(
            statements
                .into_iter()
                .map(|id| Ok(self.statements[&id].times.clone())),
        )
    }

    /// The union of sets of times.
    pub(super) fn union(&self, sets: impl IntoIterator<Item = Result<Set>>) -> Result<Set> {
        Set::union_of(sets)?.map_or_else(|| self.constrained(&[], &["1 = 0".into()]), Ok)
    }

    /// `[x0, x1, ...]`: a time in isl's notation.
    fn coordinates(&self) -> String {
        format!("[{}]", tuple((0..self.dims).map(|dim| format!("x{dim}"))))
    }

    /// `{ [x] : constraints }`
    pub(super) fn constrained(&self, parameters: &[Var], constraints: &[String]) -> Result<Set> {
        let (parameters, time) = (tuple(parameters), self.coordinates());
        Set::parse(&format!(
            "[{parameters}] -> {{ {time} : {} }}",
            constraints.join(" and ")
        ))
    }

    /// `{ [x] -> [outputs] }`
    pub(super) fn function(&self, outputs: &[String]) -> Result<Map> {
        Map::parse(&format!(
            "{{ {} -> [{}] }}",
            self.coordinates(),
            tuple(outputs)
        ))
    }

    fn other_dims(&self, kept: &[u32]) -> impl Iterator<Item = u32> {
        (0..self.dims).filter(|dim| !kept.contains(dim))
    }

    /// The times that agree with one of `times` on `dims`.
    pub(super) fn shadow(&self, times: &Set, dims: &[u32]) -> Result<Set> {
        let free = |set: Set, dim| set.eliminate(Dim::Set, dim, 1);
        self.other_dims(dims)
            .try_fold(times.clone(), free)?
            .coalesce()
    }

    /// `{ [t] -> Array[a] }`: what is touched at any time that agrees with `t` on `dims`.
    pub(super) fn footprint(&self, reference: &Reference, dims: &[u32]) -> Result<Map> {
        let free = |map: Map, dim| map.eliminate(Dim::In, dim, 1);
        self.other_dims(dims)
            .try_fold(reference.touches.clone(), free)
    }
}

/// The part of `times` at which each of `dims` has the value of its [`Var::Time`] parameter.
pub(super) fn pin(times: &Set, dims: &[u32]) -> Result<Set> {
    dims.iter().try_fold(times.clone(), |set, &dim| {
        let parameter = set.dim(Dim::Param)?;
        set.add_dims(Dim::Param, 1)?
            .set_dim_name(Dim::Param, parameter, &Var::Time(dim).to_string())?
            .equate(
                Dim::Param,
                parameter.cast_signed(),
                Dim::Set,
                dim.cast_signed(),
            )
    })
}

/// Whether `dim` may still take several values in `times` once `fixed` have theirs.
pub(super) fn varies(times: &Set, fixed: &[u32], dim: u32) -> Result<bool> {
    /// The exact test is quadratic in the pieces.
    const MAX_PIECES: usize = 4;
    let few = times.constraint_counts()?.len() <= MAX_PIECES;
    let times = &if few {
        times.clone()
    } else {
        times.affine_hull()?.to_set()?
    };
    let dim = dim.cast_signed();
    let mut pairs = times.cross(times)?.order_lt(Dim::In, dim, Dim::Out, dim)?;
    for same in fixed.iter().map(|same| same.cast_signed()) {
        pairs = pairs.equate(Dim::In, same, Dim::Out, same)?;
    }
    Ok(!pairs.is_empty()?)
}
