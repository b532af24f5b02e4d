//! Folds producers into their consumers: a value is computed where it is read, and never stored.
//!
//! This is forward substitution. A producer goes only if every read of its values can do without it.

use std::collections::BTreeMap;

use crate::analysis::dataflow::reaching;
use crate::analysis::flat::pin;
use crate::code::{Cond, Expr, from_isl};
use crate::declared::is_trusted;
use crate::isl::{Budget, Map, Result, Set, UnionFlow, UnionMap};
use crate::mix::Mix;
use crate::scop::{Access, AccessKind, ArrayId, Scop, Statement, StmtId, Storage};

/// A consumer's code and its analysis grow with each instance that it computes.
const MAX_PARTS: usize = 24;
/// Those that test whether a read of a pad is inside, and pick its subscripts and its value.
const GUARD_OPERATIONS: f64 = 8.0;

/// What is folded in a SCoP.
#[derive(Default)]
pub struct Folded {
    /// The statements that no longer run.
    pub producers: Vec<StmtId>,
    /// For each consumer, the instances that one of its own stands for, in order. The last is that one.
    pub consumers: BTreeMap<StmtId, Vec<Part>>,
}

/// An instance that a consumer computes.
#[derive(Clone)]
pub struct Part {
    /// The producer, or the consumer itself.
    pub statement: StmtId,
    /// `{ Consumer[i] -> Stmt[j] }`
    instance: Map,
    /// One for each of the statement's accesses.
    pub origins: Vec<Origin>,
    /// What gives the value outside the domain of `instance`, as the fill of a pad does. It has no inputs.
    pub otherwise: Option<StmtId>,
}

/// What becomes of an access.
#[derive(Clone)]
pub enum Origin {
    /// It goes to this `{ Consumer[i] -> Array[a] }`. A producer's write is dropped.
    Memory(Map),
    /// It is what an earlier part would have written.
    Part(usize),
}

impl Part {
    /// The values of its statement's loops, with those of the consumer as `Var::Time`.
    pub fn iterators(&self) -> Result<Vec<Expr>> {
        from_isl::outputs(&self.instance)
    }

    /// Where a consumer has this part, likewise.
    pub fn condition(&self, consumer: &Statement) -> Result<Cond> {
        let dims = Vec::from_iter(0..consumer.depth()?);
        let [own, all] =
            [&self.instance.domain()?, &consumer.domain].map(|set| pin(set, &dims)?.params());
        from_isl::condition(&own?, &all?.rough_hull()?)
    }
}

/// A producer that could be folded. Each statement has the reads and the arithmetic of all its parts.
pub(crate) struct Proposal {
    pub producer: Statement,
    /// Whether it only finishes what an earlier statement has computed, in whose kernel it could run.
    pub is_epilogue: bool,
    pub consumers: Vec<Consumer>,
    /// A fill of the same array that would go with it.
    pub fill: Option<StmtId>,
}

pub(crate) struct Consumer {
    pub id: StmtId,
    pub before: Statement,
    pub after: Statement,
    /// Whether it uses each of the producer's values at most once.
    pub reads_once: bool,
}

/// A read whose values all come from one statement, or else from a fill.
struct Use {
    consumer: StmtId,
    access: usize,
    /// `{ Consumer[i] -> Producer[j] }`
    instance: Map,
    is_partial: bool,
}

/// Folds each producer that it may, and that `pays`. One that takes isl too long stays.
pub(crate) fn fold(
    scop: &Scop,
    budget: Budget,
    pays: impl Fn(&Proposal) -> Result<bool>,
) -> Folded {
    let mut folder = Folder {
        scop,
        folded: Folded::default(),
    };
    for id in (0..scop.statements.len()).map(StmtId) {
        let found = budget.for_all_of(scop).spend("folding", || {
            let Some((proposal, bodies)) = folder.propose(id)? else {
                return Ok(None);
            };
            Ok(pays(&proposal)?.then_some((proposal.fill, bodies)))
        });
        if let Ok(Some((fill, bodies))) = found {
            folder.folded.producers.extend(fill.into_iter().chain([id]));
            folder.folded.consumers.remove(&id);
            folder.folded.consumers.extend(bodies);
        }
    }
    folder.folded
}

type Bodies = BTreeMap<StmtId, Vec<Part>>;

struct Folder<'s> {
    scop: &'s Scop,
    folded: Folded,
}

impl Folder<'_> {
    fn propose(&self, id: StmtId) -> Result<Option<(Proposal, Bodies)>> {
        let (scop, statement) = (self.scop, &self.scop.statements[id.0]);
        let mut writes = statement.accesses.iter().filter(|own| own.kind.writes());
        let (Some(write), None) = (writes.next(), writes.next()) else {
            return Ok(None);
        };
        if !statement.speculatable
            || write.reduction.is_some()
            || scop.arrays[write.array.0].storage == Storage::Live
            || is_trusted(scop, write.array)
        {
            return Ok(None);
        }
        let parts = self.parts(id)?;
        // A scalar with a first value is handed from one iteration to the next, which a register does for free.
        let array = &scop.arrays[write.array.0];
        let fill = self
            .fill_before(id, write.array)
            .filter(|_| parts.len() == 1 && array.rank > array.cells);
        let Some(uses) = self
            .uses(id, fill, write.array)?
            .filter(|all| !all.is_empty())
        else {
            return Ok(None);
        };
        let fill = fill.filter(|_| uses.iter().any(|own| own.is_partial));
        // A part has only one condition.
        if parts.iter().any(|part| part.otherwise.is_some()) {
            return Ok(None);
        }
        let (producer, mut bodies) = (self.whole(&parts), Bodies::new());
        for own in &uses {
            if !self.keeps_its_inputs(id, &producer, own)? {
                return Ok(None);
            }
            let known = bodies.remove(&own.consumer);
            let mut body = known.map_or_else(|| self.parts(own.consumer), Ok)?;
            let domain = &scop.statements[own.consumer.0].domain;
            substitute(&mut body, own, &parts, fill.filter(|_| own.is_partial))?;
            if own.is_partial && !complete_reads(scop, &mut body, domain)? {
                return Ok(None);
            }
            if body.len() > MAX_PARTS {
                return Ok(None);
            }
            bodies.insert(own.consumer, body);
        }
        let mut consumers = Vec::new();
        for (&id, body) in &bodies {
            let mut reads = uses.iter().filter(|own| own.consumer == id);
            let domain = &scop.statements[id.0].domain;
            let reads_once = match (reads.next(), reads.next()) {
                (Some(only), None) => only.instance.intersect_domain(domain)?.is_injective()?,
                _ => false,
            };
            consumers.push(Consumer {
                id,
                before: self.whole(&self.parts(id)?),
                after: self.whole(body),
                reads_once,
            });
        }
        let proposal = Proposal {
            is_epilogue: self.is_epilogue(id, &producer)?,
            producer,
            consumers,
            fill,
        };
        Ok(Some((proposal, bodies)))
    }

    /// The only other statement that writes to `array`, if it writes a constant.
    fn fill_before(&self, producer: StmtId, array: ArrayId) -> Option<StmtId> {
        let writes = |own: &&Statement| {
            own.accesses
                .iter()
                .any(|own| own.array == array && own.kind.writes())
        };
        let all = (0..).map(StmtId).zip(&self.scop.statements);
        let [(id, fill)] =
            Vec::from_iter(all.filter(|(id, own)| *id != producer && writes(own)))[..]
        else {
            return None;
        };
        let is_constant =
            fill.accesses.len() == 1 && fill.speculatable && !fill.mix.uses_counters_or_branches;
        (is_constant && id < producer && !self.folded.producers.contains(&id)).then_some(id)
    }

    /// The reads that see a value of `producer`, unless one of them may see any other than the `fill`'s.
    fn uses(
        &self,
        producer: StmtId,
        fill: Option<StmtId>,
        array: ArrayId,
    ) -> Result<Option<Vec<Use>>> {
        let (scop, mut uses) = (self.scop, Vec::new());
        let writes = scop.relation(|own| own.array == array && own.kind.writes())?;
        let kills = scop.relation(|own| own.array == array && own.kind == AccessKind::MustWrite)?;
        for (consumer, statement) in (0..).map(StmtId).zip(&scop.statements) {
            for (access, read) in statement.accesses.iter().enumerate() {
                if read.array != array || read.kind.writes() {
                    continue;
                }
                let sink = UnionMap::union_of([statement.touches(read)])?;
                let flow = reaching(scop, &sink, &writes, &kills)?;
                let all = flow.get(UnionFlow::get_may_dependence)?;
                let pairs = all.between(&scop.statements[producer.0].domain, &statement.domain)?;
                let filled =
                    fill.map(|id| all.between(&scop.statements[id.0].domain, &statement.domain));
                let filled = filled.transpose()?.filter(|own| own.is_empty() != Ok(true));
                if pairs.is_empty()? && filled.is_none() {
                    continue;
                }
                let instance = pairs.reverse()?.coalesce()?;
                let covered = filled
                    .iter()
                    .try_fold(instance.domain()?, |set, own| set.union(&own.range()?))?;
                let known = [pairs].into_iter().chain(filled.clone()).map(Ok);
                let others = all.subtract(&UnionMap::union_of(known)?)?;
                if consumer == producer
                    || self.folded.producers.contains(&consumer)
                    || read.reduction.is_some()
                    || !read.indirect.is_empty()
                    || !others.domain()?.is_empty()?
                    || !statement.domain.is_subset(&covered)?
                    || instance.is_empty()?
                    || may_see_own_write(statement, access)?
                {
                    return Ok(None);
                }
                let simple = instance.extended()?;
                uses.push(Use {
                    consumer,
                    access,
                    is_partial: filled.is_some(),
                    instance: match filled.is_none() && simple.is_single_valued()? {
                        true => simple,
                        false => instance,
                    },
                });
            }
        }
        Ok(Some(uses))
    }

    /// The statements that will run, if `producer` does not.
    fn others(&self, producer: StmtId) -> impl Iterator<Item = &Statement> {
        let all = (0..).map(StmtId).zip(&self.scop.statements);
        all.filter(move |(id, _)| *id != producer && !self.folded.producers.contains(id))
            .map(|(_, statement)| statement)
    }

    /// Whether what `producer` reads is still there when its value is used.
    fn keeps_its_inputs(&self, id: StmtId, producer: &Statement, own: &Use) -> Result<bool> {
        let (scop, consumer) = (self.scop, &self.scop.statements[own.consumer.0]);
        let time = |name: &str| Result::Ok(scop.source_times()?[name].map.clone());
        let instance = own.instance.intersect_domain(&consumer.domain)?;
        let (from, until) = (
            instance.apply_range(&time(&producer.name)?)?,
            time(&consumer.name)?,
        );
        // `{ Consumer[i] -> Writer[j] }`
        let between = |name: &str| {
            let then = time(name)?;
            from.lex_lt_map(&then)?.intersect(&until.lex_gt_map(&then)?)
        };
        // A copy may be there so that a nest which overwrites the original can run in any order.
        let orders = |writer: &Statement, pairs: &Map| {
            if writer.name == consumer.name {
                return Ok(!pairs.is_subset(&consumer.domain.identity()?)?);
            }
            let precedes = |other: &Statement| {
                let [own, theirs] =
                    [writer, other].map(|each| time(&each.name)?.intersect_domain(&each.domain));
                Result::Ok(!own?.lex_lt_map(&theirs?)?.is_empty()?)
            };
            Result::Ok(!pairs.is_empty()? && precedes(consumer)? && !precedes(producer)?)
        };
        for read in producer.accesses.iter().filter(|own| !own.kind.writes()) {
            if is_trusted(scop, read.array) {
                return Ok(false);
            }
            for kill in scop.kills.iter().filter(|kill| kill.array == read.array) {
                let name = kill.domain.name()?.unwrap_or_default();
                if !between(&name)?.intersect_range(&kill.domain)?.is_empty()? {
                    return Ok(false);
                }
            }
            let element = instance.apply_range(&read.function)?;
            for writer in self.others(id) {
                let writes = writer.accesses.iter();
                for write in writes.filter(|own| own.array == read.array && own.kind.writes()) {
                    let same = element.apply_range(&writer.touches(write)?.reverse()?)?;
                    if !same.is_disjoint(&between(&writer.name)?)? || orders(writer, &same)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    fn is_epilogue(&self, id: StmtId, producer: &Statement) -> Result<bool> {
        for read in producer.accesses.iter().filter(|own| !own.kind.writes()) {
            let mut accesses = self.others(id).flat_map(|other| &other.accesses);
            if accesses.any(|own| own.array == read.array && own.kind.writes())
                && producer.touches(read)?.is_injective()?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn parts(&self, id: StmtId) -> Result<Vec<Part>> {
        if let Some(parts) = self.folded.consumers.get(&id) {
            return Ok(parts.clone());
        }
        let statement = &self.scop.statements[id.0];
        let origins = statement.accesses.iter();
        Ok(vec![Part {
            statement: id,
            instance: statement.domain.universe()?.identity()?,
            origins: (origins.map(|own| Origin::Memory(own.function.clone()))).collect(),
            otherwise: None,
        }])
    }

    /// One statement with the accesses that `parts` leave, and all their arithmetic.
    fn whole(&self, parts: &[Part]) -> Statement {
        let of = |part: &Part| &self.scop.statements[part.statement.0];
        let (mut accesses, mut mix) = (Vec::<Access>::new(), Mix::default());
        for (position, part) in parts.iter().enumerate() {
            let own = &of(part).mix;
            mix.operations = mix.operations + own.operations;
            mix.is_double |= own.is_double;
            mix.uses_counters_or_branches |= own.uses_counters_or_branches;
            for (access, origin) in of(part).accesses.iter().zip(&part.origins) {
                let Origin::Memory(function) = origin else {
                    continue;
                };
                let is_same = |other: &Access| {
                    other.kind == access.kind
                        && other.array == access.array
                        && other.function.is_equal(function).unwrap_or(false)
                };
                let is_dropped = access.kind.writes() && position + 1 < parts.len();
                if !is_dropped && !accesses.iter().any(is_same) {
                    accesses.push(Access {
                        function: function.clone(),
                        ..access.clone()
                    });
                }
            }
        }
        let guarded = parts.iter().filter(|own| own.otherwise.is_some()).count();
        mix.uses_counters_or_branches |= guarded > 0;
        mix.operations.simple += guarded as f64 * GUARD_OPERATIONS;
        Statement {
            accesses,
            mix,
            ..of(&parts[parts.len() - 1]).clone()
        }
    }
}

/// Dataflow takes an instance's reads to come before its writes, which its body need not do.
fn may_see_own_write(statement: &Statement, position: usize) -> Result<bool> {
    let read = &statement.accesses[position];
    let earlier = match statement.speculatable {
        true => &statement.accesses[..position],
        false => &statement.accesses,
    };
    for write in (earlier.iter()).filter(|own| own.array == read.array && own.kind.writes()) {
        if !statement.touches(write)?.is_disjoint(&read.function)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Makes a consumer's `body` compute what `own` reads, with the parts of its `producer` that it lacks.
fn substitute(
    body: &mut Vec<Part>,
    own: &Use,
    producer: &[Part],
    otherwise: Option<StmtId>,
) -> Result<()> {
    let mut consumer = body.pop().expect("a body ends with its own statement");
    let mut positions = Vec::new();
    for part in producer {
        let instance = own.instance.apply_range(&part.instance)?;
        let is_same = |known: &Part| {
            known.statement == part.statement && known.instance.is_equal(&instance).unwrap_or(false)
        };
        if let Some(position) = body.iter().position(is_same) {
            positions.push(position);
            continue;
        }
        let origins = part.origins.iter().map(|origin| {
            Ok(match origin {
                Origin::Memory(function) => Origin::Memory(own.instance.apply_range(function)?),
                Origin::Part(earlier) => Origin::Part(positions[*earlier]),
            })
        });
        body.push(Part {
            statement: part.statement,
            origins: origins.collect::<Result<_>>()?,
            instance,
            otherwise,
        });
        positions.push(body.len() - 1);
    }
    consumer.origins[own.access] = Origin::Part(positions[producer.len() - 1]);
    body.push(consumer);
    Ok(())
}

/// Where a part gives way to a fill, its reads go to the first element that its producer reads, so the consumer
/// needs no branch. That fails if there may be none.
fn complete_reads(scop: &Scop, body: &mut [Part], domain: &Set) -> Result<bool> {
    for part in body.iter_mut().filter(|part| part.otherwise.is_some()) {
        let producer = &scop.statements[part.statement.0];
        for (access, origin) in producer.accesses.iter().zip(&mut part.origins) {
            if let (Origin::Memory(function), false) = (origin, access.kind.writes()) {
                let (inside, first) = (
                    function.intersect_domain(domain)?,
                    producer.touches(access)?.range()?.lexmin()?,
                );
                *function = inside
                    .union(&domain.subtract(&inside.domain()?)?.cross(&first)?)?
                    .coalesce()?;
                if !domain.is_subset(&function.domain()?)? {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scop;

    /// The producers that go, and how many parts each consumer has.
    fn folded(bodies: &[&str]) -> (Vec<usize>, Vec<usize>) {
        let lines = Vec::from_iter((0..bodies.len()).map(|number| {
            let margin = 2 * number;
            (
                format!("S{number}[i] : {margin} <= i < p0 - {margin}"),
                format!("{number}, i"),
            )
        }));
        let lines = lines.iter().zip(bodies);
        let scop =
            scop(&Vec::from_iter(lines.map(|((domain, time), body)| {
                (&domain[..], &time[..], *body)
            })));
        let found = fold(&scop, Budget(u64::MAX), |_| Ok(true));
        (
            found.producers.iter().map(|id| id.0).collect(),
            found.consumers.values().map(Vec::len).collect(),
        )
    }

    #[test]
    fn stages_of_a_stencil_share_the_instances_that_they_both_need() {
        let stages = [
            "dead_a[i] = X[i]",
            "dead_b[i] = dead_a[i]; dead_a[i + 1]",
            "Y[i] = dead_b[i]; dead_b[i + 1]",
        ];
        assert_eq!(folded(&stages), (vec![0, 1], vec![6]));
    }

    #[test]
    fn a_pad_goes_with_its_fill() {
        let scop = scop(&[
            ("S0[i] : 0 <= i <= p0 + 1", "0, i", "dead[i] ="),
            ("S1[i] : 0 <= i < p0", "1, i", "dead[i + 1] = X[i]"),
            ("S2[i] : 0 <= i < p0", "2, i", "Y[i] = dead[i]; dead[i + 1]"),
        ]);
        let found = fold(&scop, Budget(u64::MAX), |_| Ok(true));
        assert_eq!(found.producers, [StmtId(0), StmtId(1)]);
        let fills = found.consumers[&StmtId(2)]
            .iter()
            .map(|part| part.otherwise);
        assert_eq!(Vec::from_iter(fills), [Some(StmtId(0)), None, None]);
    }

    #[test]
    fn a_producer_stays_if_a_consumer_cannot_do_without_it() {
        for (reason, bodies) in [
            ("live", ["A[i] = X[i]", "Z[i] =", "Y[i] = A[i]"]),
            (
                "overwritten",
                ["dead[i] = X[i]", "X[i] =", "Y[i] = dead[i]"],
            ),
            (
                "in place",
                ["dead[i] = X[i]", "Z[i] =", "X[i] = dead[i - 1]"],
            ),
            (
                "a snapshot",
                ["dead[i] = X[i]", "Z[i] =", "X[i] = dead[i + 1]"],
            ),
            (
                "two sources",
                ["dead[i] = X[i]", "dead[i] ?=", "Y[i] = dead[i]"],
            ),
            (
                "from before",
                ["dead[i] = X[i]", "Z[i] =", "Y[i] = dead[i - 5]"],
            ),
            (
                "accumulated",
                ["dead[i] = X[i]", "dead[i] += X[i]", "Y[i] = dead[i]"],
            ),
        ] {
            assert_eq!(folded(&bodies), (vec![], vec![]), "{reason}");
        }
    }
}
