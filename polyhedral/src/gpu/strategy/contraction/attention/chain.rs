//! Recognises two matrix products with work along the rows of the first's result between them.

use std::collections::BTreeMap;

use crate::analysis::all;
use crate::analysis::flat::{FlatSchedule, first_inner};
use crate::analysis::reference::Element;
use crate::gpu::partition::{Contraction, Region, Stage};
use crate::isl::{Dim, Map, Result, tuple};
use crate::scop::{ArrayId, StmtId, Storage, numbered};

/// What a statement has an instance for, or an array an element.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// A row of the batch.
    Row,
    /// A row, and a column of the first product: the key that a score is for.
    Score,
    /// A row, and a column of the second.
    Output,
}

pub struct Chain<'a> {
    /// After the host's dimensions come those of the batch, and then these.
    pub schedule: FlatSchedule<'a>,
    pub batch: Vec<u32>,
    pub row: u32,
    pub key: u32,
    /// What the first product sums over.
    pub step: u32,
    pub column: u32,
    /// The two products, with what prepares and finishes each.
    pub ends: [Region; 2],
    /// The statements before the second of those, in order.
    pub statements: Vec<(StmtId, Space)>,
    /// What they write. It is born and dies in the chain, and is only used at its own point.
    pub temporaries: Vec<(Element, Space)>,
}

/// The coordinates of the instances and the elements that have been placed: `{ Name[i] -> [batch, row, column] }`,
/// with no column for a row.
struct Placer<'s, 'a> {
    schedule: &'s FlatSchedule<'a>,
    instances: BTreeMap<StmtId, (Space, Map)>,
    elements: BTreeMap<ArrayId, (Space, Map)>,
}

impl<'a> Chain<'a> {
    /// `regions` go from the `first` product to the `second`. The scores' rows are along `row`, in the first's times.
    pub fn find(
        schedule: &FlatSchedule<'a>,
        regions: &[&Region],
        [first, second]: [&Contraction; 2],
        row: u32,
    ) -> Result<Option<Self>> {
        let [head, middle @ .., tail] = regions else {
            return Ok(None);
        };
        let mut placer = Placer {
            schedule,
            instances: BTreeMap::new(),
            elements: BTreeMap::new(),
        };
        let (key, mut dims) = (first.row + first.column - row, head.parallel.clone());
        dims.retain(|&dim| dim != row && dim != key);
        dims.extend([row, key]);
        for id in head.statements() {
            if !placer.place(id, Space::Score, placer.along(id, &dims)?)? {
                return Ok(None);
            }
        }
        // What starts a reduction reads nothing, and gets its place from what it writes.
        let between = Vec::from_iter(middle.iter().flat_map(|region| region.statements()));
        for by_writes in [false, true] {
            for &id in &between {
                match placer.locate(id, by_writes)? {
                    _ if placer.instances.contains_key(&id) => {}
                    Some((space, place)) if placer.place(id, space, place.clone())? => {}
                    None if !by_writes => {}
                    _ => return Ok(None),
                }
            }
        }
        let Some((Space::Score, scores)) = placer.locate(second.statement, false)? else {
            return Ok(None);
        };
        let rank = dims.len() as u32 - 1;
        let (rows, point) = (
            scores.project_out(Dim::Out, rank, 1)?,
            placer.along(second.statement, &tail.parallel)?,
        );
        let row_of_point = point.reverse()?.apply_range(&rows)?.extended()?;
        let moves_scores = |dim| {
            let mut references = schedule.references([second.statement]);
            references.any(|own| {
                placer.elements.contains_key(&own.element.array) && own.element.depends_on(dim)
            })
        };
        let column = if moves_scores(second.column) {
            second.row
        } else {
            second.column
        };

        let order = Vec::from_iter(regions.iter().flat_map(|region| region.statements()));
        let mut times = Vec::new();
        for (position, &id) in order.iter().enumerate() {
            let (leading, last) = (numbered("x", rank), format!("x{rank}"));
            let zero = || "0".to_owned();
            let (place, tail) = match placer.instances.get(&id) {
                Some((Space::Row, place)) => (place.clone(), [zero(), zero(), zero()]),
                Some((_, place)) if id == first.statement => (
                    place.flat_range_product(&placer.along(id, &[first.step])?)?,
                    [last, format!("x{}", rank + 1), zero()],
                ),
                Some((_, place)) => (place.clone(), [last, zero(), zero()]),
                None if id == second.statement => (
                    scores.flat_range_product(&placer.along(id, &[column])?)?,
                    [last, zero(), format!("x{}", rank + 1)],
                ),
                None => {
                    let rows = placer
                        .along(id, &tail.parallel)?
                        .apply_range(&row_of_point)?;
                    (
                        rows.flat_range_product(&placer.along(id, &[column])?)?,
                        [zero(), zero(), last],
                    )
                }
            };
            if !placer.is_total(id, &place)? {
                return Ok(None);
            }
            let (inputs, tail) = (numbered("x", place.dim(Dim::Out)?), tuple(tail));
            let spread = Map::parse(&format!(
                "{{ [{inputs}] -> [{leading}, {position}, {tail}] }}"
            ))?;
            times.push((id, place.apply_range(&spread)?));
        }
        let Some(rebased) = schedule.rebased(&head.host, times)? else {
            return Ok(None);
        };
        let row = first_inner(&head.host) + rank - 1;
        let (batch, [key, step, column]) = (
            Vec::from_iter(row + 1 - rank..row),
            [2, 3, 4].map(|own| row + own),
        );
        let moved = |region: &Region, column, step| Region {
            host: region.host.clone(),
            parallel: [&batch[..], &[row, column]].concat(),
            stages: Vec::from_iter(region.stages.iter().map(|stage| Stage {
                loops: vec![step; stage.loops.len().min(1)],
                ..stage.clone()
            })),
        };
        let element = |array| {
            let mut references = rebased.references(order.iter().copied());
            references
                .find(|own| own.element.array == array)
                .map(|own| own.element.clone())
        };
        let temporaries = placer
            .elements
            .iter()
            .filter_map(|(&array, &(space, _))| Some((element(array)?, space)));
        let chain = Self {
            ends: [moved(head, key, step), moved(tail, column, key)],
            statements: (order
                .iter()
                .filter_map(|id| Some((*id, placer.instances.get(id)?.0))))
            .collect(),
            temporaries: temporaries.collect(),
            schedule: rebased,
            batch,
            row,
            key,
            step,
            column,
        };
        Ok(chain
            .can_keep_in_registers([first, second])?
            .then_some(chain))
    }

    /// Those of [`Self::statements`] that have an instance for each point of `space`.
    pub fn of(&self, space: Space) -> impl Iterator<Item = StmtId> {
        self.statements
            .iter()
            .filter(move |(_, own)| *own == space)
            .map(|&(id, _)| id)
    }

    pub fn space_of(&self, array: ArrayId) -> Option<Space> {
        let found = self.temporaries.iter().find(|(own, _)| own.array == array);
        found.map(|&(_, space)| space)
    }

    /// The accumulator of a statement that sums along the keys.
    pub fn total_of(&self, id: StmtId) -> Option<&Element> {
        let (accumulator, _) = self.schedule.statements[&id].accumulator()?;
        (self.space_of(accumulator.array) == Some(Space::Row)).then_some(accumulator)
    }

    /// Whether the temporaries need no memory, and the scores come out the same however often they are computed.
    fn can_keep_in_registers(&self, products: [&Contraction; 2]) -> Result<bool> {
        let (schedule, host) = (&self.schedule, &self.ends[0].host);
        let order = Vec::from_iter(
            self.statements
                .iter()
                .map(|&(id, _)| id)
                .chain(self.ends[1].statements()),
        );
        let is_local = |(element, _): &(Element, Space)| {
            let own = Vec::from_iter(
                schedule
                    .references(order.iter().copied())
                    .filter(|own| own.element.array == element.array),
            );
            let everywhere = schedule
                .scop
                .accesses()
                .filter(|(_, own)| own.array == element.array);
            let phases = Vec::from_iter(order.iter().map(|&id| vec![id]));
            Ok(
                schedule.scop.arrays[element.array.0].storage != Storage::Live
                    && everywhere.count() == own.len()
                    && own.iter().all(|own| {
                        own.element == *element
                            && !element.is_indirect()
                            && !schedule.is_contended(own)
                    })
                    && (schedule.exposed(&phases, element.array, host)?)
                        .map_or(Ok(true), |set| set.is_empty())?,
            )
        };
        let is_in_place = |(position, &id): (usize, &StmtId)| {
            let space = self
                .statements
                .get(position)
                .map_or(Space::Output, |&(_, space)| space);
            let is_repeated = space == Space::Score && self.total_of(id).is_none();
            let later = || order[position + 1..].iter().copied();
            schedule
                .references([id])
                .all(|own| match self.space_of(own.element.array) {
                    // A fragment has other rows and columns than its lane's results.
                    Some(_) if id == products[0].statement => own.reduction.is_some(),
                    Some(theirs) if id == products[1].statement => {
                        theirs == Space::Score && own.element.array != products[0].result.array
                    }
                    Some(Space::Row) if is_repeated => {
                        !own.kind.writes() && !schedule.writes(later(), own.element.array)
                    }
                    Some(Space::Row) => space != Space::Output || !own.kind.writes(),
                    Some(_) => space == Space::Score,
                    None => {
                        space == Space::Output
                            || !schedule.writes(order.iter().copied(), own.element.array)
                    }
                })
        };
        Ok(order.iter().enumerate().all(is_in_place) && all(&self.temporaries, is_local)?)
    }
}

impl Placer<'_, '_> {
    /// `{ Stmt[i] -> [those of dims] }`
    fn along(&self, id: StmtId, dims: &[u32]) -> Result<Map> {
        (self.schedule.statements[&id].time).apply_range(&self.schedule.projection(dims)?)
    }

    /// `{ Stmt[i] -> Array[a] }` for its reads or its writes.
    fn accesses(&self, id: StmtId, writes: bool) -> impl Iterator<Item = (ArrayId, Result<Map>)> {
        let own = &self.schedule.statements[&id];
        let references = own
            .references
            .iter()
            .filter(move |each| each.kind.writes() == writes);
        references.map(|each| (each.element.array, own.time.apply_range(&each.touches)))
    }

    /// The place of the scores that a statement accesses, or else of the rows.
    fn locate(&self, id: StmtId, by_writes: bool) -> Result<Option<(Space, Map)>> {
        let known = self
            .accesses(id, by_writes)
            .filter_map(|(array, touches)| Some((self.elements.get(&array)?, touches)));
        let Some(((space, place), touches)) = known.max_by_key(|((space, _), _)| *space) else {
            return Ok(None);
        };
        Ok(Some((*space, touches?.apply_range(place)?)))
    }

    fn is_total(&self, id: StmtId, place: &Map) -> Result<bool> {
        let instances = self.schedule.statements[&id].time.domain()?;
        Ok(place.is_single_valued()? && instances.is_subset(&place.domain()?)?)
    }

    /// Places a statement, and what it writes. That fails if an element would be in two places.
    fn place(&mut self, id: StmtId, space: Space, place: Map) -> Result<bool> {
        let rows = place.project_out(
            Dim::Out,
            place.dim(Dim::Out)? - 1,
            u32::from(space == Space::Score),
        )?;
        let is_sum = self.schedule.statements[&id].accumulator().is_some();
        for (array, touches) in Vec::from_iter(self.accesses(id, true)) {
            let writers = touches?.reverse()?;
            let mut own = (space, writers.apply_range(&place)?.extended()?);
            if is_sum && !own.1.is_single_valued()? {
                own = (Space::Row, writers.apply_range(&rows)?.extended()?);
            }
            if !own.1.is_single_valued()?
                || self.elements.entry(array).or_insert(own.clone()).0 != own.0
            {
                return Ok(false);
            }
        }
        self.instances.insert(id, (space, place));
        Ok(true)
    }
}
