//! What it gains to fold a producer. That is decided before there are plans, so each statement is put
//! on a roofline as it stands.

use std::collections::BTreeMap;

use polyacc_cost::{Formula, Rate};

use super::count::{Points, kept};
use super::counters::{Unit, arithmetic};
use crate::analysis::flat::ScheduledStmt;
use crate::analysis::reference::{Element, Reference};
use crate::fold::{Consumer, Proposal};
use crate::gpu::target::Target;
use crate::isl::{Dim, Result};
use crate::scop::{Precision, Scop, Statement};

/// How many results of a contraction use an operand that has been computed once: those along a side of
/// a thread's tile, or of a warp's on tensor cores.
const THREAD_SIDE: f64 = 8.0;
const WARP_SIDE: f64 = 48.0;
/// The instructions that load and pack an element of a fragment that `ldmatrix` cannot fetch.
const PACKING: f64 = 2.5;
/// The traffic of a read across rows, relative to one along them. It goes through shared memory.
const TRANSPOSING: f64 = 1.5;

/// The seconds with the producer stored, and with it folded. `None` if a kernel would lose its strategy.
pub fn with_and_without(
    scop: &Scop,
    proposal: &Proposal,
    target: Target,
) -> Result<Option<[Formula; 2]>> {
    let (producer, consumers) = (&proposal.producer, &proposal.consumers);
    let (work, _) = arithmetic(&producer.mix);
    // An epilogue runs in registers for nothing, and what it reads then needs no memory.
    let is_repeated = consumers.len() > 1 && producer.mix.operations.functions > 0.0
        || consumers.iter().any(|own| !own.reads_once);
    if proposal.is_epilogue && work > 0.0 && is_repeated {
        return Ok(None);
    }
    let mut stored = Loops::of(scop, producer)?.seconds() + Rate::Launch;
    let mut folded = Formula::default();
    for Consumer {
        id, before, after, ..
    } in consumers
    {
        let own = Loops::of(scop, &scop.statements[id.0])?;
        let [before, after] = [Loops::of(scop, before)?, Loops::of(scop, after)?];
        if !own.is_contraction() {
            stored += before.seconds();
            folded += after.seconds();
        } else if after.operands().count() > target.config.max_operands
            || own.statement.products.is_some() && after.statement.mix.uses_counters_or_branches
        {
            return Ok(None);
        } else {
            stored += before.as_contraction(&own, target);
            folded += after.as_contraction(&own, target);
        }
    }
    Ok(Some([stored, folded]))
}

/// A statement in its own loops.
struct Loops<'s> {
    scop: &'s Scop,
    statement: &'s Statement,
    depth: u32,
    points: Points,
    references: Vec<Reference>,
}

impl<'s> Loops<'s> {
    fn of(scop: &'s Scop, statement: &'s Statement) -> Result<Self> {
        let loops = statement.domain.universe()?.identity()?;
        Ok(Self {
            scop,
            statement,
            depth: statement.depth()?,
            points: Points::new(&statement.domain)?,
            references: ScheduledStmt::references(statement, &loops.reset_tuple_id(Dim::In)?)?,
        })
    }

    fn result(&self) -> Option<&Element> {
        let write = self.references.iter().find(|own| own.kind.writes())?;
        Some(&write.element)
    }

    fn operands(&self) -> impl Iterator<Item = &Element> {
        let all = self.references.iter().map(|own| &own.element);
        all.filter(|&element| Some(element) != self.result())
    }

    /// Whether it updates each result many times, and has an operand that some results share.
    fn is_contraction(&self) -> bool {
        let Some(result) = self.result() else {
            return false;
        };
        let (sides, steps): (Vec<_>, Vec<_>) =
            (0..self.depth).partition(|&dim| result.depends_on(dim));
        let is_shared = |operand: &Element| sides.iter().any(|&dim| !operand.depends_on(dim));
        sides.len() > 1 && !steps.is_empty() && self.operands().all(is_shared)
    }

    fn bytes(&self, element: &Element) -> f64 {
        self.scop.arrays[element.array.0].element_bytes.into()
    }

    fn distinct(&self, element: &Element) -> Formula {
        let dims = self.points.distinguishing(element, &[]);
        self.points.count(&kept(dims, &[]))
    }

    fn is_along_rows(&self, element: &Element, dim: u32) -> bool {
        matches!(element.stride(dim), Some(-1..=1))
    }

    /// `of` gives the bytes of a reference. Those to one array meet in the caches.
    fn roofline(&self, slots: Formula, of: impl Fn(&Element) -> Formula) -> Formula {
        let mut arrays = BTreeMap::<_, Formula>::new();
        for Reference { element, kind, .. } in &self.references {
            let known = arrays.entry((element.array, kind.writes())).or_default();
            *known = known.max(of(element));
        }
        let memory = arrays.values().sum::<Formula>() / Rate::MemoryBandwidth;
        memory.max(self.points.all() * slots * 2 / Rate::SingleFlops)
    }

    fn seconds(&self) -> Formula {
        let (mix, all) = (&self.statement.mix, self.points.all());
        let (instructions, flops) = arithmetic(mix);
        let unit = Formula::from(Rate::SingleFlops) / Unit::of(mix).rate();
        let slots = (unit * (flops / 2.0)).max(instructions + self.references.len() as f64);
        let results = self.result().map_or(all.clone(), |own| self.distinct(own));
        self.roofline(slots, |element| {
            let inner = self.depth.saturating_sub(1);
            let factor = match self.is_along_rows(element, inner) {
                true => 1.0,
                false => TRANSPOSING,
            };
            // An array as large as the result is fetched again by each sweep. A smaller one is broadcast.
            let own = self.distinct(element);
            let is_swept = element.depends_on(inner) && Some(element) != self.result();
            let sweeps = results.at_most(&own * 2) * i64::from(is_swept);
            sweeps.select(&all * factor, own) * self.bytes(element)
        })
    }

    /// `plain` is the contraction as the source has it.
    fn as_contraction(&self, plain: &Self, target: Target) -> Formula {
        let products = plain.statement.products.as_ref();
        let precision = products.map(|own| own.precision).filter(|&precision| {
            let mut shapes = target.card.mma.iter();
            shapes.any(|shape| shape.precision == precision)
        });
        let [own, base] = [self, plain]
            .map(|each| arithmetic(&each.statement.mix).0 + each.operands().count() as f64);
        let (mut extra, mut unit) = (
            (own - base).max(0.0),
            precision.map_or(Unit::of(&plain.statement.mix), Unit::of_mma),
        );
        let copies_whole_vectors = |each: &Self| {
            let is_contiguous =
                |own: &&Element| (0..self.depth).any(|dim| own.stride_in_runs(dim, 2) == Some(1));
            each.operands().filter(is_contiguous).count() == each.operands().count()
        };
        let is_gathered = copies_whole_vectors(plain) && !copies_whole_vectors(self);
        if is_gathered || extra > 0.0 && precision.is_some_and(|own| own != Precision::Double) {
            extra += PACKING;
        }
        if extra == 0.0 && unit == Unit::HalfMma && target.has_wgmma() {
            unit = Unit::Wgmma;
        }
        let sharing = precision.map_or(THREAD_SIDE, |_| WARP_SIDE);
        let slots = Formula::from(Rate::SingleFlops) / unit.rate() + extra / sharing;
        self.roofline(slots, |own| self.distinct(own) * self.bytes(own))
    }
}
