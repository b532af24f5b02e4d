//! isl's dataflow analysis, in about linear time for long SCoPs.
//!
//! isl walks the whole schedule tree for each access, and tries every source for each sink. So a long
//! SCoP is analysed a sink at a time, with only the sources since the last write that covers it.

use std::collections::BTreeMap;

use crate::code::{Expr, from_isl};
use crate::isl::{Dim, Error, Map, Result, Set, UnionAccessInfo, UnionFlow, UnionMap};
use crate::scop::Scop;

/// Up to this many statements, isl is faster on the whole tree.
const SHORT: usize = 24;
/// How many kills before a sink are tried as its cover.
const NEAREST: usize = 2;

/// The time in the source of each statement and kill, by name.
pub(crate) type SourceTimes = BTreeMap<String, SourceTime>;

#[derive(Clone)]
pub(crate) struct SourceTime {
    /// `{ Stmt[i] -> [t] }`
    pub(crate) map: Map,
    /// Its outputs. Those of sequences are constants.
    pub(crate) path: Vec<Expr>,
}

pub(crate) fn source_times(scop: &Scop) -> Result<SourceTimes> {
    let time = |map: Map| {
        Ok((
            map.name(Dim::In)?.unwrap_or_default(),
            SourceTime {
                path: from_isl::outputs(&map)?,
                map,
            },
        ))
    };
    scop.source_order
        .get_map()?
        .maps()?
        .into_iter()
        .map(time)
        .collect()
}

/// The sources that reach some sinks, in parts.
pub(crate) struct Reaching(Vec<UnionFlow>);

impl Reaching {
    /// The union of one of isl's results.
    pub(crate) fn get(&self, result: fn(&UnionFlow) -> Result<UnionMap>) -> Result<UnionMap> {
        let parts = self
            .0
            .iter()
            .map(|flow| result(flow)?.maps())
            .collect::<Result<Vec<_>>>()?;
        UnionMap::union_of(parts.into_iter().flatten().map(Ok))
    }
}

/// For each sink, the earlier sources of its element with no kill in between. All are
/// `{ Stmt[i] -> Array[a] }`, or all are `{ [Stmt[i] -> Reference[]] -> Array[a] }`.
pub(crate) fn reaching(
    scop: &Scop,
    sinks: &UnionMap,
    sources: &UnionMap,
    kills: &UnionMap,
) -> Result<Reaching> {
    let accesses = |sinks: &UnionMap, sources: &UnionMap, kills: &UnionMap| {
        UnionAccessInfo::from_sink(sinks)?
            .set_may_source(sources)?
            .set_kill(kills)
    };
    if scop.statements.len() <= SHORT {
        let tags = sinks.union(sources)?.union(kills)?.domain()?.unwrap()?;
        let order = match tags.maps()?.is_empty() {
            true => scop.source_order.clone(),
            false => scop
                .source_order
                .pullback_union_pw_multi_aff(&tags.domain_map_union_pw_multi_aff()?)?,
        };
        return Ok(Reaching(vec![
            accesses(sinks, sources, kills)?
                .set_schedule(&order)?
                .compute_flow()?,
        ]));
    }
    let times = scop.source_times()?;
    let (sources, kills, mut flows) = (
        by_array(times, sources)?,
        by_array(times, kills)?,
        Vec::new(),
    );
    for (array, sinks) in by_array(times, sinks)? {
        let [sources, kills] =
            [&sources, &kills].map(|all| all.get(&array).map_or(&[][..], Vec::as_slice));
        let reachable = Set::union_of(sources.iter().map(|source| source.touches.range()))?;
        for sink in &sinks {
            let cover = cover(sink, kills, reachable.as_ref())?;
            let [sources, kills] = [sources, kills].map(|all| {
                Vec::from_iter(
                    all.iter()
                        .filter(|each| cover.is_none_or(|cover| each.is_between(cover, sink))),
                )
            });
            let union = |all: &[&Use], part: fn(&Use) -> Map| {
                UnionMap::union_of(all.iter().map(|each| Ok(part(each))))
            };
            let touches = |all: &[&Use]| union(all, |each| each.touches.clone());
            let order = union(&[&[sink][..], &sources, &kills].concat(), |each| {
                each.time.clone()
            })?;
            flows.push(
                accesses(&touches(&[sink])?, &touches(&sources)?, &touches(&kills)?)?
                    .set_schedule_map(&order)?
                    .compute_flow()?,
            );
        }
    }
    Ok(Reaching(flows))
}

/// What one statement, or one of its references, does to one array.
struct Use<'a> {
    touches: Map,
    /// From the domain of `touches` to its time.
    time: Map,
    path: &'a [Expr],
}

/// In the order of the source's text.
fn by_array<'a>(
    times: &'a SourceTimes,
    accesses: &UnionMap,
) -> Result<BTreeMap<String, Vec<Use<'a>>>> {
    let mut arrays = BTreeMap::<_, Vec<_>>::new();
    for touches in accesses.maps()? {
        let domain = touches.domain()?;
        let everywhere = domain.universe()?;
        let untag = if domain.is_wrapping()? {
            everywhere.unwrap()?.domain_map()?
        } else {
            everywhere.identity()?
        };
        let source = untag.name(Dim::Out)?.and_then(|name| times.get(&name));
        let source =
            source.ok_or_else(|| Error::Failed("an access has no place in the source".into()))?;
        let time = untag.apply_range(&source.map)?;
        arrays
            .entry(touches.name(Dim::Out)?.unwrap_or_default())
            .or_default()
            .push(Use {
                touches,
                time,
                path: &source.path,
            });
    }
    arrays
        .values_mut()
        .for_each(|uses| uses.sort_by_key(|each| each.path));
    Ok(arrays)
}

impl Use<'_> {
    /// How many dimensions of time it shares with `other`.
    fn shared(&self, other: &Self) -> usize {
        self.path
            .iter()
            .zip(other.path)
            .take_while(|(own, theirs)| own == theirs)
            .count()
    }

    fn position(&self, dim: usize) -> Option<i64> {
        self.path.get(dim)?.as_constant()
    }

    /// Whether it may run after `cover` and before `sink`, in one iteration of their common loops.
    fn is_between(&self, cover: &Self, sink: &Self) -> bool {
        let dim = cover.shared(sink);
        match (self.shared(sink), self.position(dim)) {
            // Where the paths part at anything but a sequence, the text says nothing of the order.
            (shared, _) if shared < dim => {
                self.position(shared).zip(sink.position(shared)).is_none()
            }
            (_, Some(own)) => (cover.position(dim)..=sink.position(dim)).contains(&Some(own)),
            (_, None) => true,
        }
    }

    /// `{ [t] -> Array[a] }`: what it touches in each iteration of the first `dims` of time.
    fn footprint(&self, dims: usize) -> Result<Map> {
        let outer =
            self.time
                .project_out(Dim::Out, dims as u32, (self.path.len() - dims) as u32)?;
        outer.reverse()?.apply_range(&self.touches)
    }
}

/// A kill that comes before `sink` in each iteration of their common loops, and hides all of its
/// elements that a source can reach.
fn cover<'u, 'a>(
    sink: &Use,
    kills: &'u [Use<'a>],
    reachable: Option<&Set>,
) -> Result<Option<&'u Use<'a>>> {
    let Some(reachable) = reachable else {
        return Ok(None);
    };
    let is_before = |kill: &&Use| {
        let dim = kill.shared(sink);
        kill.position(dim)
            .zip(sink.position(dim))
            .is_some_and(|(own, sinks)| own < sinks)
    };
    for kill in kills.iter().rev().filter(is_before).take(NEAREST) {
        let dims = kill.shared(sink);
        if sink
            .footprint(dims)?
            .intersect_range(reachable)?
            .is_subset(&kill.footprint(dims)?)?
        {
            return Ok(Some(kill));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::dependences::{Dependences, flow};
    use crate::testing::scop;

    /// Statements that never run make a SCoP long without changing its dependences.
    #[test]
    fn a_long_scop_has_the_dependences_of_its_short_twin() {
        let bodies = [
            "B[i] = A[i - 1]; A[i + 1]",
            "A[i] = B[i]",
            "B[i] ?= A[i]",
            "A[i] = B[i + t]",
            "s[] += A[i]",
            "A[i + 1] = s[]",
            "B[i] = A[i]",
        ];
        let line = |number: usize| {
            let runs = if number < bodies.len() {
                "0 < i < p1"
            } else {
                "1 = 0"
            };
            (
                format!("S{number}[t, i] : 0 <= t < p0 and {runs}"),
                format!("t, {number}, i"),
                bodies[number % bodies.len()],
            )
        };
        let lines = Vec::from_iter((0..=SHORT).map(line));
        let [short, long] = [bodies.len(), lines.len()].map(|count| {
            let scop = scop(&Vec::from_iter(
                lines[..count]
                    .iter()
                    .map(|(domain, time, body)| (&domain[..], &time[..], *body)),
            ));
            let (found, values) = (
                Dependences::of(&scop).unwrap(),
                flow(&scop, |_| true).unwrap(),
            );
            [
                found.flow,
                found.false_,
                found.commuting,
                values.pairs,
                values.live_in,
            ]
        });
        for (short, long) in short.iter().zip(&long) {
            assert!(!short.domain().unwrap().is_empty().unwrap());
            crate::testing::assert_same(long, &short.to_text().unwrap());
        }
    }
}
