//! The time of a plan on a card: its launches, and the longest of what each unit alone would take.

use std::collections::BTreeMap;

use polyacc_cost::{Bound, Formula, KernelFigures, Rate};

use super::counters::Counters;
use crate::gpu::plan::{KernelPlan, Step, each_step};
use crate::gpu::target::{BANK_BYTES, SHARED_BANKS, Target, WARP};
use crate::isl::Result;
use crate::scop::ArrayId;

/// The share of the shorter limits that does not hide behind the longest.
const EXPOSED: f64 = 0.1;
/// The warps that a multiprocessor issues from in a cycle.
const SCHEDULERS: f64 = 4.0;
/// The cycles between two instructions of a warp that has its scheduler to itself.
const CYCLES_PER_INSTRUCTION: f64 = 2.0;
/// What one multiprocessor can fetch from L2 in a cycle.
const PORT_BYTES: f64 = 64.0;
/// The registers of a thread besides those of its tiles, and the most blocks of a multiprocessor.
const OTHER_REGISTERS: i64 = 32;
const MAX_RESIDENT: i64 = 32;

/// What a plan costs.
#[derive(Clone)]
pub struct KernelCost {
    pub figures: KernelFigures<Formula>,
    /// For each array, the bytes that all its launches touch.
    pub footprints: BTreeMap<(ArrayId, bool), Formula>,
}

/// For a plan that has its barriers.
pub fn price(plan: &KernelPlan, target: Target) -> Result<KernelCost> {
    let counters = Counters::of(plan)?;
    let Counters {
        launches, blocks, ..
    } = &counters;
    let (sms, warps) = (
        Formula::from(Rate::Multiprocessors),
        (plan.threads + WARP - 1) / WARP,
    );
    // The busiest multiprocessor sets the time of a launch.
    let per_launch = blocks.per(launches).max(1);
    let on_busiest = per_launch.ceil_div(&sms);
    let waves = on_busiest.ceil_div(resident_blocks(plan, target));
    let share = &on_busiest / per_launch;
    let per_cycle = |rate: f64| &share / rate / Rate::Clock;

    let cache_bytes: Formula = counters.cache_bytes.values().sum();
    let of_array = |(key, footprint): (_, &Formula)| footprint.min(&counters.cache_bytes[key]);
    let touched: Formula = counters.footprints.iter().map(of_array).sum();
    // A later launch finds in L2 what the one before has left there, if it all fits.
    let first = touched.per(launches);
    let memory_bytes = first.at_most(Rate::CacheBytes).select(&first, &touched);
    let latency = memory_bytes
        .per(&cache_bytes)
        .min(1)
        .select(Rate::MemoryLatency, Rate::CacheLatency);

    let peak_seconds: Formula = counters
        .flops
        .iter()
        .map(|(unit, flops)| flops / unit.rate())
        .sum();
    let compute = &peak_seconds * &share * &sms;
    // A block with fewer warps than schedulers reaches only some of the arithmetic units.
    let own_compute = peak_seconds.per(blocks) * &sms * (SCHEDULERS / warps as f64).max(1.0);
    let issue = &counters.instructions * CYCLES_PER_INSTRUCTION.max(warps as f64 / SCHEDULERS);
    let busy = (issue / Rate::Clock).max(own_compute) + &counters.stalls / Rate::Clock;
    let chain = busy.max(&counters.overlapped_waits * &latency) + &counters.waits * latency;

    let limits = Bound::NAMES.map(|(bound, _)| match bound {
        Bound::Launches => launches * Rate::Launch,
        Bound::Compute => compute.clone(),
        Bound::Instructions => &counters.instructions * blocks * warps * per_cycle(SCHEDULERS),
        Bound::Memory => &memory_bytes / Rate::MemoryBandwidth,
        // L2 does about one atomic update in a cycle on any one line, and they may all meet there.
        Bound::Cache => {
            (&cache_bytes / Rate::CacheBandwidth).max(&cache_bytes * per_cycle(PORT_BYTES))
                + &counters.atomics / WARP / Rate::Clock
        }
        Bound::Shared => {
            (&counters.shared_bytes + &counters.traffic)
                * per_cycle((SHARED_BANKS * BANK_BYTES) as f64)
        }
        Bound::Latency => launches * &waves * &chain,
        Bound::Host => Formula::default(),
    });
    let (starts, others) = (
        &limits[Bound::Launches as usize],
        &limits[1..Bound::Host as usize],
    );
    let longest = others[1..]
        .iter()
        .fold(others[0].clone(), |longest, limit| longest.max(limit));
    // A wave's chain holds its issue and its arithmetic already.
    let transfers: Formula = [Bound::Memory, Bound::Cache, Bound::Shared, Bound::Latency]
        .map(|bound| &limits[bound as usize])
        .into_iter()
        .sum();
    let seconds = starts + &longest + (transfers - &longest).max(0) * EXPOSED;
    Ok(KernelCost {
        figures: KernelFigures {
            launches: launches.clone(),
            seconds,
            flops: counters.flops.values().sum(),
            peak_seconds,
            traffic: counters.traffic,
            memory_bytes,
            limits,
        },
        footprints: counters.footprints,
    })
}

/// How many of its blocks a multiprocessor holds at once.
fn resident_blocks(plan: &KernelPlan, Target { card, .. }: Target) -> i64 {
    if plan.bulk_ring().is_some() {
        return 1;
    }
    let mut registers = 0;
    each_step(&plan.steps, &mut |step| {
        if let Step::Forall(forall) = step {
            let words = |(tile, own): (usize, &crate::gpu::plan::RegisterTile)| {
                forall.registers_of(tile)
                    * (plan.schedule.arrays.element_bytes(own.element.array) / 4).max(1)
            };
            // Operands and addresses grow with the results.
            registers =
                registers.max(forall.registers.iter().enumerate().map(words).sum::<i64>() * 3 / 2);
        }
    });
    let limits = [
        card.threads_per_sm / plan.threads.max(WARP),
        card.registers_per_sm / (plan.threads * (OTHER_REGISTERS + registers)),
        card.shared_bytes / plan.shared_bytes().max(1),
    ];
    limits.into_iter().fold(MAX_RESIDENT, i64::min).max(1)
}
