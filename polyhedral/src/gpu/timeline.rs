//! A SCoP seen through its schedule: statements, references and dependences, all in one space of
//! times `[t0, t1, ...]`. The mapper then only has to say what each dimension of time becomes.

use std::collections::BTreeMap;

use super::edge::{Edge, Link};
use super::reference::{Element, Reference};
use super::shape::Span;
use super::target::Target;
use crate::code::{Cond, Expr, Var, from_isl};
use crate::declared::is_trusted;
use crate::dependences::{Dependences, by_statement, flow};
use crate::isl::{Dim, Map, Result, Schedule, Set, tuple};
use crate::privatise::private_temporaries;

use crate::reduction::Operator;
use crate::scop::{Access, AccessKind, Array, ArrayId, Scop, Statement, StmtId, Storage};

#[derive(Clone)]
pub(super) struct Timeline<'a> {
    pub(super) scop: &'a Scop,
    pub(super) target: &'a Target<'a>,
    /// The number of dimensions of time.
    pub(super) dims: u32,
    /// The statements that run.
    pub(super) statements: BTreeMap<StmtId, Timed>,
    pub(super) edges: Vec<Edge>,
    /// Whether some instances of its statements are left out.
    pub(super) is_restricted: bool,
}

#[derive(Clone)]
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

impl Timed {
    pub(super) fn new(statement: &Statement, time: Map) -> Result<Self> {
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

    /// The element that a reduction updates, and how.
    pub(super) fn accumulator(&self) -> Option<(&Element, Operator)> {
        let mut references = self.references.iter();
        references.find_map(|reference| Some((&reference.element, reference.reduction?)))
    }

    /// The references that are not to an accumulator.
    pub(super) fn operands(&self) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|r| r.reduction.is_none())
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn new(
        target: &'a Target<'a>,
        schedule: &Schedule,
        dependences: &Dependences,
    ) -> Result<Self> {
        let Target { scop, budget, .. } = *target;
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
                        edges.push(Edge::new(source, sink, link, pairs, &statements)?);
                    }
                }
            }
            Ok(edges)
        })?;
        Ok(Self {
            scop,
            target,
            dims,
            statements,
            edges,
            is_restricted: false,
        })
    }

    /// Some statements of one run of the host loops over `host`, in other coordinates. Those loops
    /// keep their dimensions, and `{ Stmt[i] -> [t] }` gives the ones from [`first_inner`] on.
    /// `None` if two instances would have the same time.
    pub(super) fn rebased(&self, host: &[u32], times: Vec<(StmtId, Map)>) -> Result<Option<Self>> {
        let kept = |dim| {
            if host.contains(&dim) {
                format!("x{dim}")
            } else {
                "0".into()
            }
        };
        let prefix = self.function(&Vec::from_iter((0..first_inner(host)).map(kept)))?;
        let mut dims = 0;
        for (_, time) in &times {
            dims = dims.max(first_inner(host) + time.dim(Dim::Out)?);
        }
        let mut statements = BTreeMap::new();
        for (id, time) in times {
            let outer = self.statements[&id].time.apply_range(&prefix)?;
            let time = outer.flat_range_product(&time)?.padded(dims)?;
            if !time.is_injective()? {
                return Ok(None);
            }
            statements.insert(id, Timed::new(&self.scop.statements[id.0], time)?);
        }
        Ok(Some(Self {
            dims,
            statements,
            edges: Vec::new(),
            ..*self
        }))
    }

    /// The same, with the dependences that `original` has among its statements within one run of the
    /// host loops over `host`.
    pub(super) fn with_edges(mut self, original: &Self, host: &[u32]) -> Result<Self> {
        for Edge {
            source,
            sink,
            link,
            pairs,
            ..
        } in original.edges_within(&self.ids(), host)?
        {
            self.edges
                .push(Edge::new(source, sink, link, pairs, &self.statements)?);
        }
        Ok(self)
    }

    /// The dependences among `statements` that the host loops over `host` leave.
    pub(super) fn edges_within(&self, statements: &[StmtId], host: &[u32]) -> Result<Vec<Edge>> {
        let iteration = self.projection(host)?;
        let mut edges = Vec::new();
        for edge in self.edges.iter().filter(|edge| edge.is_among(statements)) {
            let of = |id| self.statements[&id].time.apply_range(&iteration);
            let together = of(edge.source)?.apply_range(&of(edge.sink)?.reverse()?)?;
            let pairs = if host.is_empty() {
                edge.pairs.clone()
            } else {
                edge.pairs.intersect(&together)?
            };
            if !pairs.is_empty()? {
                edges.push(Edge {
                    pairs,
                    ..edge.clone()
                });
            }
        }
        Ok(edges)
    }

    /// Only the instances whose times are in `part`.
    pub(super) fn restricted(&self, part: &Set) -> Result<Self> {
        let mut restricted = self.clone();
        restricted.is_restricted = true;
        for timed in restricted.statements.values_mut() {
            timed.times = timed.times.intersect(part)?;
            timed.time = timed.time.intersect_range(part)?;
            for reference in &mut timed.references {
                reference.touches = reference.touches.intersect_domain(part)?;
            }
        }
        Ok(restricted)
    }

    pub(super) fn ids(&self) -> Vec<StmtId> {
        self.statements.keys().copied().collect()
    }

    /// Whether any of `statements` writes to `array`.
    pub(super) fn writes(
        &self,
        statements: impl IntoIterator<Item = StmtId>,
        array: ArrayId,
    ) -> bool {
        self.references(statements)
            .any(|r| r.element.array == array && r.kind.writes())
    }

    pub(super) fn element_bytes(&self, array: ArrayId) -> i64 {
        self.scop.arrays[self.target.element_of(array).0]
            .element_bytes
            .into()
    }

    /// Whether `array` is a scalar that the SCoP only reads, which kernels take as an argument.
    pub(super) fn is_value(&self, array: ArrayId) -> bool {
        let Some(&Array { rank, storage, .. }) = self.scop.arrays.get(array.0) else {
            return false;
        };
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
        let array = reference.element.array;
        reference.kind == AccessKind::MayWrite
            && !self.target.is_scratch(array)
            && is_trusted(self.scop, array)
    }

    /// Whether a tile in shared memory, stored as a whole, could have an element that `references`
    /// leave to another thread of the caller's.
    pub(super) fn may_write_back_too_much<'r>(
        &self,
        references: impl IntoIterator<Item = &'r Reference>,
    ) -> bool {
        references.into_iter().any(|reference| {
            reference.kind == AccessKind::MayWrite
                && self
                    .target
                    .is_conditionally_written(reference.element.array)
        })
    }

    pub(super) fn references(
        &self,
        statements: impl IntoIterator<Item = StmtId>,
    ) -> impl Iterator<Item = &Reference> {
        statements
            .into_iter()
            .flat_map(|id| &self.statements[&id].references)
    }

    /// `{ Array[a] }`: what the selected accesses of `statements` touch of `array`, while `fixed` have
    /// the values of their parameters.
    pub(super) fn touched(
        &self,
        statements: &[StmtId],
        array: ArrayId,
        fixed: &[u32],
        select: fn(AccessKind) -> bool,
    ) -> Result<Option<Set>> {
        let references = self.references(statements.iter().copied());
        let chosen = references.filter(|r| r.element.array == array && select(r.kind));
        Set::union_of(chosen.map(|reference| reference.elements(fixed)))
    }

    /// The elements whose values from before `phases` matter: those that one reads, or may leave
    /// unwritten, and no earlier one has written.
    pub(super) fn exposed(
        &self,
        phases: &[Vec<StmtId>],
        array: ArrayId,
        fixed: &[u32],
    ) -> Result<Option<Set>> {
        let mut exposed = Vec::new();
        for (position, phase) in phases.iter().enumerate() {
            let needed = self.touched(phase, array, fixed, |kind| kind != AccessKind::MustWrite)?;
            let known = self.touched(&phases[..position].concat(), array, fixed, |kind| {
                kind == AccessKind::MustWrite
            })?;
            exposed.extend(
                needed.map(|needed| {
                    known.map_or(Ok(needed.clone()), |known| needed.subtract(&known))
                }),
            );
        }
        Set::union_of(exposed)
    }

    /// `{ [t] }`: when any of `statements` runs.
    pub(super) fn times(&self, statements: impl IntoIterator<Item = StmtId>) -> Result<Set> {
        self.union(
            statements
                .into_iter()
                .map(|id| Ok(self.statements[&id].times.clone())),
        )
    }

    /// The size of the box around a statement's times along `dims`, if it is constant.
    pub(super) fn static_points(&self, statement: StmtId, dims: &[u32]) -> Result<Option<i64>> {
        dims.iter().try_fold(Some(1i64), |points, &dim| {
            let extent = self.statements[&statement].times.static_extent(dim)?;
            Ok(points
                .zip(extent)
                .map(|(points, extent)| points.saturating_mul(extent)))
        })
    }

    /// The union of sets of times.
    pub(super) fn union(&self, sets: impl IntoIterator<Item = Result<Set>>) -> Result<Set> {
        Set::union_of(sets)?.map_or_else(|| self.constrained(&[], &["1 = 0".into()]), Ok)
    }

    /// `[x0, x1, ...]`: a time in isl's notation.
    pub(super) fn coordinates(&self) -> String {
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

    /// `{ [x] -> [those of dims] }`
    pub(super) fn projection(&self, dims: &[u32]) -> Result<Map> {
        self.function(&coordinates_of(dims))
    }

    /// `{ [t] }`: the current tile of each of `spans`.
    pub(super) fn tile(&self, spans: impl IntoIterator<Item = Span>) -> Result<Set> {
        let (tiles, constraints): (Vec<_>, Vec<_>) = spans
            .into_iter()
            .map(|span| (Var::Tile(span.dim), span.constraint()))
            .unzip();
        self.constrained(&tiles, &constraints)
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

    /// Whether the values of `dims` are those of one of `times`, given `context`.
    pub(super) fn condition(&self, times: &Set, dims: &[u32], context: &Set) -> Result<Cond> {
        from_isl::condition(&pin(times, dims)?.params()?, context)
    }

    /// `{ [t] -> Array[a] }`: what is touched at any time that agrees with `t` on `dims`.
    pub(super) fn footprint(&self, reference: &Reference, dims: &[u32]) -> Result<Map> {
        let free = |map: Map, dim| map.eliminate(Dim::In, dim, 1);
        self.other_dims(dims)
            .try_fold(reference.touches.clone(), free)
    }
}

/// The names of `dims` in isl's notation.
pub(super) fn coordinates_of(dims: &[u32]) -> Vec<String> {
    dims.iter().map(|dim| format!("x{dim}")).collect()
}

/// The first dimension inside the host loops over `host`.
pub(super) fn first_inner(host: &[u32]) -> u32 {
    host.last().map_or(0, |dim| dim + 1)
}

/// The part of `times` at which each of `dims` has the value of its [`Var::Time`] parameter.
pub(super) fn pin(times: &Set, dims: &[u32]) -> Result<Set> {
    pin_as(times, dims, Var::Time)
}

/// The part of `set` at which each of `dims` has the value of the parameter that `name` gives it.
pub(super) fn pin_as(set: &Set, dims: &[u32], name: fn(u32) -> Var) -> Result<Set> {
    dims.iter().try_fold(set.clone(), |set, &dim| {
        let (names, name) = (set.parameter_names()?, name(dim).to_string());
        let (set, parameter) = match names.iter().position(|known| *known == name) {
            Some(known) => (set, known as u32),
            None => {
                let new = names.len() as u32;
                (
                    set.add_dims(Dim::Param, 1)?
                        .set_dim_name(Dim::Param, new, &name)?,
                    new,
                )
            }
        };
        set.equate(
            Dim::Param,
            parameter.cast_signed(),
            Dim::Set,
            dim.cast_signed(),
        )
    })
}

/// The least and greatest value of `dim` in `times`, given those of `fixed`. Where there is none,
/// they are arbitrary.
pub(super) fn range(times: &Set, fixed: &[u32], dim: u32) -> Result<(Expr, Expr)> {
    from_isl::bounds(&pin(times, fixed)?.remove_divs()?.coalesce()?, dim)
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
