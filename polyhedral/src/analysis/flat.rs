//! A SCoP seen through its schedule: statements, references and dependences, all in one space of
//! times `[t0, t1, ...]`. The mapper then only has to say what each dimension of time becomes.

use std::collections::BTreeMap;

use super::arrays::Arrays;
use super::distance::ScheduledEdge;
use super::graph::Edge;
use super::reference::{Element, Reference};
use crate::code::{Bindings, Cond, Expr, Var, from_isl};
use crate::declared::is_trusted;
use crate::isl::{Budget, Dim, Error, Map, Result, Schedule, Set, tuple};
use crate::reduction::Operator;
use crate::scop::{AccessKind, ArrayId, Scop, Statement, StmtId};

#[derive(Clone)]
pub struct FlatSchedule<'a> {
    pub scop: &'a Scop,
    pub arrays: &'a Arrays<'a>,
    pub budget: Budget,
    /// The number of dimensions of time.
    pub dims: u32,
    /// The statements that run.
    pub statements: BTreeMap<StmtId, ScheduledStmt>,
    pub edges: Vec<ScheduledEdge>,
    /// Whether some instances of its statements are left out.
    pub is_restricted: bool,
}

#[derive(Clone)]
pub struct ScheduledStmt {
    /// `{ Stmt[i] -> [t] }`
    pub time: Map,
    /// `{ [t] }`: when it runs.
    pub times: Set,
    /// Its source loops, in [`Var::Time`].
    pub iterators: Vec<Expr>,
    /// One for each access.
    pub references: Vec<Reference>,
}

impl ScheduledStmt {
    pub fn new(statement: &Statement, time: Map) -> Result<Self> {
        let instance = time.reverse()?;
        Ok(Self {
            times: time.range()?.coalesce()?,
            iterators: from_isl::outputs(&instance)?,
            references: Self::references(statement, &instance)?,
            time,
        })
    }

    /// The same in other coordinates. `change` is `{ [t] -> [new t] }`, and `inverse` has the old values of those that
    /// it changes, which isl is slow to find where there are several divisions.
    pub fn retimed(&self, change: &Map, inverse: &Bindings) -> Result<Self> {
        let (time, mut references) = (self.time.apply_range(change)?, self.references.clone());
        for reference in &mut references {
            reference.element.subscripts = reference.element.at(inverse);
            reference.touches = reference.touches.apply_domain(change)?;
        }
        Ok(Self {
            times: time.range()?.coalesce()?,
            iterators: self
                .iterators
                .iter()
                .map(|own| own.substitute(inverse))
                .collect(),
            references,
            time,
        })
    }

    /// The accesses of `statement`, given `{ [t] -> Stmt[i] }`.
    pub fn references(statement: &Statement, instance: &Map) -> Result<Vec<Reference>> {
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
        references.collect()
    }

    /// The element that a reduction updates, and how.
    pub fn accumulator(&self) -> Option<(&Element, Operator)> {
        let mut references = self.references.iter();
        references.find_map(|reference| Some((&reference.element, reference.reduction?)))
    }

    /// The write of a reduction, as a position in its references, and its operator.
    pub fn update(&self) -> Result<(usize, Operator)> {
        let mut writes = self
            .references
            .iter()
            .enumerate()
            .filter(|(_, r)| r.kind.writes());
        let found = writes.find_map(|(index, write)| Some((index, write.reduction?)));
        found.ok_or_else(|| Error::Failed("a reduction has no accumulator".into()))
    }

    /// The references that are not to an accumulator.
    pub fn operands(&self) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(|r| r.reduction.is_none())
    }
}

impl<'a> FlatSchedule<'a> {
    pub fn new(
        arrays: &'a Arrays<'a>,
        schedule: &Schedule,
        edges: &[Edge],
        budget: Budget,
    ) -> Result<Self> {
        let scop = arrays.scop;
        let (mut statements, mut dims) = (BTreeMap::new(), 0);
        for (index, time) in budget
            .for_all_of(scop)
            .spend("times", || scop.times(schedule))?
            .into_iter()
            .enumerate()
        {
            if let Some(time) = time {
                dims = time.dim(Dim::Out)?;
                let scheduled = budget.spend("subscripts", || {
                    ScheduledStmt::new(&scop.statements[index], time)
                })?;
                statements.insert(StmtId(index), scheduled);
            }
        }
        let mut flat = Self {
            scop,
            arrays,
            budget,
            dims,
            statements,
            edges: Vec::new(),
            is_restricted: false,
        };
        let scheduled = || {
            edges
                .iter()
                .map(|edge| flat.scheduled(edge.clone()))
                .collect()
        };
        flat.edges = budget.for_all_of(scop).spend("distances", scheduled)?;
        Ok(flat)
    }

    pub fn scheduled(&self, edge: Edge) -> Result<ScheduledEdge> {
        let [source, sink] = [edge.source, edge.sink].map(|id| &self.statements[&id].time);
        ScheduledEdge::new(edge, source, sink)
    }

    /// Some statements of one run of the host loops over `host`, in other coordinates. Those loops
    /// keep their dimensions, and `{ Stmt[i] -> [t] }` gives the ones from [`first_inner`] on.
    /// `None` if two instances would have the same time.
    pub fn rebased(&self, host: &[u32], times: Vec<(StmtId, Map)>) -> Result<Option<Self>> {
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
            statements.insert(id, ScheduledStmt::new(&self.scop.statements[id.0], time)?);
        }
        Ok(Some(Self {
            dims,
            statements,
            edges: Vec::new(),
            ..*self
        }))
    }

    /// One statement, [rebased](Self::rebased) to times that are `outputs` of its present ones.
    pub fn with_times(&self, id: StmtId, outputs: &[String]) -> Result<Option<Self>> {
        let (old, change) = (&self.statements[&id], self.function(outputs)?);
        let kept = |(dim, name): (u32, String)| {
            let new = outputs.iter().position(|output| *output == name)?;
            Some((Var::Time(dim), Var::Time(new as u32).into()))
        };
        let inverse = Bindings::from_iter((0..).zip(self.all_coordinates()).filter_map(kept));
        let subscripts = old
            .references
            .iter()
            .flat_map(|own| &own.element.subscripts);
        let mut used = old
            .iterators
            .iter()
            .chain(subscripts)
            .flat_map(Expr::variables);
        if used.any(|var| matches!(var, Var::Time(_)) && !inverse.contains_key(&var)) {
            return self.rebased(&[], vec![(id, old.time.apply_range(&change)?)]);
        }
        // Its iterators follow from what is kept, so no two instances meet.
        Ok(Some(Self {
            dims: outputs.len() as u32,
            statements: [(id, old.retimed(&change, &inverse)?)].into(),
            edges: Vec::new(),
            ..*self
        }))
    }

    /// The same, with the dependences that `original` has among its statements within one run of the
    /// host loops over `host`.
    pub fn with_edges(mut self, original: &Self, host: &[u32]) -> Result<Self> {
        for edge in original.edges_within(&self.ids(), host)? {
            self.edges.push(self.scheduled(edge)?);
        }
        Ok(self)
    }

    /// The dependences among `statements` that the host loops over `host` leave.
    pub fn edges_within(&self, statements: &[StmtId], host: &[u32]) -> Result<Vec<Edge>> {
        let iteration = self.projection(host)?;
        let mut edges = Vec::new();
        for edge in self.edges.iter().filter(|edge| edge.is_among(statements)) {
            let of = |id| self.statements[&id].time.apply_range(&iteration);
            let in_one_iteration = of(edge.source)?.apply_range(&of(edge.sink)?.reverse()?)?;
            let pairs = if host.is_empty() {
                edge.pairs.clone()
            } else {
                edge.pairs.intersect(&in_one_iteration)?
            };
            if !pairs.is_empty()? {
                edges.push(Edge {
                    pairs,
                    ..edge.edge.clone()
                });
            }
        }
        Ok(edges)
    }

    /// Only the instances whose times are in `part`.
    pub fn restricted(&self, part: &Set) -> Result<Self> {
        Ok(Self {
            is_restricted: true,
            ..self.within(part)?
        })
    }

    /// All of it for some values of the parameters, and nothing for the others.
    pub fn for_parameters(&self, values: &Set) -> Result<Self> {
        self.within(&self.constrained(&[], &[])?.intersect_params(values)?)
    }

    fn within(&self, part: &Set) -> Result<Self> {
        let mut restricted = self.clone();
        for scheduled in restricted.statements.values_mut() {
            scheduled.times = scheduled.times.intersect(part)?;
            scheduled.time = scheduled.time.intersect_range(part)?;
            for reference in &mut scheduled.references {
                reference.touches = reference.touches.intersect_domain(part)?;
            }
        }
        Ok(restricted)
    }

    pub fn ids(&self) -> Vec<StmtId> {
        self.statements.keys().copied().collect()
    }

    /// Whether any of `statements` writes to `array`.
    pub fn writes(&self, statements: impl IntoIterator<Item = StmtId>, array: ArrayId) -> bool {
        self.references(statements)
            .any(|r| r.element.array == array && r.kind.writes())
    }

    /// Whether `reference` must store only where the source does. In a trusted array, other points
    /// may have the same element as long as their conditions fail.
    pub fn is_contended(&self, reference: &Reference) -> bool {
        let array = reference.element.array;
        reference.kind == AccessKind::MayWrite
            && !self.arrays.is_scratch(array)
            && is_trusted(self.scop, array)
    }

    /// Whether a tile in shared memory, stored as a whole, could have an element that `references`
    /// leave to another thread of the caller's.
    pub fn may_write_back_too_much<'r>(
        &self,
        references: impl IntoIterator<Item = &'r Reference>,
    ) -> bool {
        references.into_iter().any(|reference| {
            reference.kind == AccessKind::MayWrite
                && self
                    .arrays
                    .is_conditionally_written(reference.element.array)
        })
    }

    pub fn references(
        &self,
        statements: impl IntoIterator<Item = StmtId>,
    ) -> impl Iterator<Item = &Reference> {
        statements
            .into_iter()
            .flat_map(|id| &self.statements[&id].references)
    }

    /// `{ Array[a] }`: what the selected accesses of `statements` touch of `array`, while `fixed` have
    /// the values of their parameters.
    pub fn touched(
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
    pub fn exposed(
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
    pub fn times(&self, statements: impl IntoIterator<Item = StmtId>) -> Result<Set> {
        self.union(
            statements
                .into_iter()
                .map(|id| Ok(self.statements[&id].times.clone())),
        )
    }

    /// The union of sets of times.
    pub fn union(&self, sets: impl IntoIterator<Item = Result<Set>>) -> Result<Set> {
        Set::union_of(sets)?.map_or_else(|| self.constrained(&[], &["1 = 0".into()]), Ok)
    }

    /// The outputs of the identity, for a caller to change some and pass to [`Self::function`].
    pub fn all_coordinates(&self) -> Vec<String> {
        coordinates_of(&Vec::from_iter(0..self.dims))
    }

    /// `[x0, x1, ...]`: a time in isl's notation.
    pub fn coordinates(&self) -> String {
        format!("[{}]", tuple(self.all_coordinates()))
    }

    /// `{ [x] : constraints }`
    pub fn constrained(&self, parameters: &[Var], constraints: &[String]) -> Result<Set> {
        let (parameters, time) = (tuple(parameters), self.coordinates());
        Set::parse(&format!(
            "[{parameters}] -> {{ {time} : {} }}",
            constraints.join(" and ")
        ))
    }

    /// `{ [x] -> [outputs] }`
    pub fn function(&self, outputs: &[String]) -> Result<Map> {
        Map::parse(&format!(
            "{{ {} -> [{}] }}",
            self.coordinates(),
            tuple(outputs)
        ))
    }

    /// `{ [x] -> [those of dims] }`
    pub fn projection(&self, dims: &[u32]) -> Result<Map> {
        self.function(&coordinates_of(dims))
    }

    /// `{ [t] }`: the current tile of each of `tilings`.
    pub fn tile(&self, tilings: impl IntoIterator<Item = Tiling>) -> Result<Set> {
        let (tiles, constraints): (Vec<_>, Vec<_>) = tilings
            .into_iter()
            .map(|tiling| (Var::Tile(tiling.dim), tiling.constraint()))
            .unzip();
        self.constrained(&tiles, &constraints)
    }

    fn other_dims(&self, kept: &[u32]) -> impl Iterator<Item = u32> {
        (0..self.dims).filter(|dim| !kept.contains(dim))
    }

    /// The times that agree with one of `times` on `dims`.
    pub fn shadow(&self, times: &Set, dims: &[u32]) -> Result<Set> {
        let free = |set: Set, dim| set.eliminate(Dim::Set, dim, 1);
        self.other_dims(dims)
            .try_fold(times.clone(), free)?
            .coalesce()
    }

    /// `{ [t] }`: a convex set around the values that `dims` take in `times`, while `fixed` have the
    /// values of their parameters.
    pub fn hull(&self, times: &Set, fixed: &[u32], dims: &[u32]) -> Result<Set> {
        pin(
            &self.shadow(times, &[fixed, dims].concat())?.rough_hull()?,
            fixed,
        )
    }

    /// Whether the values of `dims` are those of one of `times`, given `context`.
    pub fn condition(&self, times: &Set, dims: &[u32], context: &Set) -> Result<Cond> {
        from_isl::condition(&pin(times, dims)?.params()?, context)
    }

    /// `{ [t] -> Array[a] }`: what is touched at any time that agrees with `t` on `dims`.
    pub fn footprint(&self, reference: &Reference, dims: &[u32]) -> Result<Map> {
        let free = |map: Map, dim| map.eliminate(Dim::In, dim, 1);
        self.other_dims(dims)
            .try_fold(reference.touches.clone(), free)
    }
}

/// A dimension of time cut into tiles, which start at multiples of `size`.
#[derive(Debug, Clone, Copy)]
pub struct Tiling {
    pub dim: u32,
    pub size: i64,
}

impl Tiling {
    /// Where the current tile starts.
    pub fn origin(&self) -> Expr {
        Expr::from(Var::Tile(self.dim)) * self.size
    }

    /// Where it ends.
    pub fn end(&self) -> Expr {
        self.origin() + (self.size - 1)
    }

    /// The part of a range that is in it.
    pub fn clip(&self, (low, high): (Expr, Expr)) -> (Expr, Expr) {
        (
            Expr::greatest([self.origin(), low]),
            Expr::least([self.end(), high]),
        )
    }

    /// The number of the tile that a time is in, in isl's notation.
    pub fn number(&self) -> String {
        format!("floor(x{} / {})", self.dim, self.size)
    }

    /// The current tile, as a constraint for [`FlatSchedule::constrained`].
    pub fn constraint(&self) -> String {
        let (tile, Self { dim, size }) = (Var::Tile(self.dim), self);
        format!("0 <= x{dim} - {size} * {tile} < {size}")
    }
}

/// The names of `dims` in isl's notation.
pub fn coordinates_of(dims: &[u32]) -> Vec<String> {
    dims.iter().map(|dim| format!("x{dim}")).collect()
}

/// The first dimension inside the host loops over `host`.
pub fn first_inner(host: &[u32]) -> u32 {
    host.last().map_or(0, |dim| dim + 1)
}

/// The part of `times` at which each of `dims` has the value of its [`Var::Time`] parameter.
pub fn pin(times: &Set, dims: &[u32]) -> Result<Set> {
    pin_as(times, dims, Var::Time)
}

/// The part of `set` at which each of `dims` has the value of the parameter that `name` gives it.
pub fn pin_as(set: &Set, dims: &[u32], name: impl Fn(u32) -> Var) -> Result<Set> {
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
pub fn range(times: &Set, fixed: &[u32], dim: u32) -> Result<(Expr, Expr)> {
    from_isl::bounds(&pin(times, fixed)?.remove_divs()?.coalesce()?, dim)
}

/// Whether `dim` may still take several values in `times` once `fixed` have theirs.
pub fn varies(times: &Set, fixed: &[u32], dim: u32) -> Result<bool> {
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
