//! What the statements of a plan count for.

use polyacc_cost::Formula;

use super::{ACCESS, Counter, LOADS_AHEAD, LOOP, Path, Unit};
use crate::analysis::flat::Tiling;
use crate::analysis::reference::{Element, Reference};
use crate::code::{Cond, Var};
use crate::gpu::cost::count::kept;
use crate::gpu::cost::warp::Warp;
use crate::gpu::plan::{Compute, Forall, Method, Nest, Product, SharedBuffer, Source};
use crate::gpu::target::WARP;
use crate::mix::Mix;
use crate::scop::StmtId;

/// The instructions of one instance, without its accesses, and its flops. The figures for divisions and
/// functions are those of libdevice's code.
pub fn arithmetic(
    Mix {
        operations: all,
        is_double,
        ..
    }: &Mix,
) -> (f64, f64) {
    let (division, function) = if *is_double {
        (20.0, 30.0)
    } else {
        (8.0, 11.0)
    };
    // Most multiplications fuse with an addition.
    let instructions = all.simple
        + (all.float / 2.0).ceil()
        + division * all.divisions
        + 1.5 * function * all.functions;
    (
        instructions,
        all.float + all.divisions + function * all.functions,
    )
}

impl Counter<'_> {
    /// How many points of a time tile are computed for each that is kept.
    fn redundancy(&self, halo: &Cond, path: &Path) -> Formula {
        let bounds = halo.clone().conjuncts();
        let along = |tiling: &Tiling| {
            let slacks = bounds.iter().filter_map(|bound| match bound {
                Cond::AtMost(low, high) => Some(high - low),
                _ => None,
            });
            let own = slacks.filter(|slack| slack.mentions(Var::Tile(tiling.dim)));
            (path.value(&own.fold(1.into(), |length, slack| length + slack)) / tiling.size).max(1)
        };
        self.plan.tilings.iter().map(along).product()
    }

    /// `earlier` has the elements that the same piece of code has accessed, and so has in registers.
    pub(super) fn nest(
        &mut self,
        forall: &Forall,
        (compute, nest): (&Compute, &Nest),
        earlier: &mut Vec<Element>,
        path: &Path,
    ) {
        let (plan, layout) = (self.plan, &forall.layout);
        let cyclic = match compute.method {
            Method::Cyclic(cyclic) => Some(cyclic),
            _ => None,
        };
        let (warp, owned) = (Warp::new(forall, cyclic), layout.owned() as f64);
        let merged = cyclic.map_or(forall.unroll as f64, |cyclic| cyclic.run as f64);
        let redundancy = compute
            .halo
            .as_ref()
            .map_or(1.into(), |halo| self.redundancy(halo, path));
        let mut once = kept(
            [&forall.point_dims[..], &path.loops].concat(),
            &plan.tilings,
        );
        once.extend(compute.tile.map(|tile| (tile.dim, tile.size)));
        for &id in &nest.statements {
            let (mix, points) = (self.mix(id), &self.statements[&id]);
            let (all, (mut instructions, flops)) = (points.all(), arithmetic(mix));
            let instances = &all * &redundancy;
            let mut trips = match nest.loops.is_empty() {
                true => 1.into(),
                false => all.per(&points.count(&once)),
            };
            if let Some(cyclic) = cyclic {
                let blocks = self.counters.blocks.per(&self.counters.launches).max(1);
                trips = (trips / cyclic.blocks.map_or(1.into(), |_| blocks) / layout.lanes).max(1);
            }
            let references = &plan.schedule.statements[&id].references;
            let mut has_loads = false;
            for (position, reference) in references.iter().enumerate() {
                let Reference { element, kind, .. } = reference;
                let is_summed = nest
                    .partial
                    .is_some_and(|own| kind.writes() || *element == references[own.read].element);
                let is_repeated = !kind.writes()
                    && (earlier.contains(element) || self.is_forwarded(nest, element));
                earlier.extend((!element.is_indirect()).then(|| element.clone()));
                if is_summed
                    || is_repeated
                    || plan.schedule.arrays.is_value(element.array)
                    || reference.is_atomic() && !kind.writes()
                {
                    continue;
                }
                match plan.source(forall, &compute.operands, element) {
                    Source::Registers(_) | Source::Private(_) => continue,
                    Source::Shared(_) => {
                        let (_, wanted) = warp.request(element, 1);
                        let each = (wanted / warp.points(None) * self.bytes(element.array) as f64)
                            .max(4.0 / merged);
                        self.counters.shared_bytes += &instances * each;
                    }
                    Source::Global => {
                        // LLVM hoists a load that no loop changes, if nothing writes its array.
                        let is_hoisted = !nest.loops.iter().any(|&dim| element.depends_on(dim))
                            && !plan
                                .schedule
                                .writes(plan.statements.iter().copied(), element.array);
                        let count = if is_hoisted {
                            instances.per(&trips)
                        } else {
                            instances.clone()
                        };
                        self.access(
                            id,
                            reference,
                            (forall, &warp),
                            &references[..position],
                            count,
                        );
                        has_loads |= !kind.writes();
                    }
                }
                instructions += ACCESS / merged.min(2.0);
            }
            let (counters, runs) = (&mut self.counters, &path.times * &trips * owned);
            *counters.flops.entry(Unit::of(mix)).or_default() += instances * flops;
            counters.instructions += &runs
                * (instructions
                    + if nest.loops.is_empty() {
                        1.0
                    } else {
                        LOOP / 2.0
                    });
            if !nest.loops.is_empty() {
                // A GPU's arithmetic takes about twice the cycles of the host's.
                let carried = references
                    .iter()
                    .zip(&mix.chains)
                    .filter(|(read, _)| plan.schedule.writes([id], read.element.array));
                counters.stalls += &runs / merged
                    * carried.fold(0.0, |longest, (_, chain)| {
                        (2.0 * chain.latency()).max(longest)
                    });
            }
            if has_loads {
                let ahead = if nest.loops.is_empty() {
                    1.0
                } else {
                    LOADS_AHEAD
                };
                counters.waits +=
                    (runs / (merged * ahead)).max(&path.times) / nest.statements.len() as i64;
            }
        }
    }

    /// Whether the iteration before has accessed `element`, so that LLVM keeps it in a register.
    fn is_forwarded(&self, nest: &Nest, element: &Element) -> bool {
        let Some(&inner) = nest.loops.last().filter(|&&dim| element.depends_on(dim)) else {
            return false;
        };
        let mut all = self
            .plan
            .schedule
            .references(nest.statements.iter().copied());
        all.any(|own| element.follows(&own.element, inner))
    }

    /// `count` instances of a statement make an access to global memory, after their `earlier` ones.
    fn access(
        &mut self,
        id: StmtId,
        reference: &Reference,
        (forall, warp): (&Forall, &Warp),
        earlier: &[Reference],
        count: Formula,
    ) {
        let (element, is_store) = (&reference.element, reference.kind.writes());
        // Accesses whose subscripts depend on data are not merged.
        let narrow = element
            .is_indirect()
            .then(|| Warp::of_points(forall, None, 1));
        let warp = narrow.as_ref().unwrap_or(warp);
        let (bytes, elements) = self.sectors(warp, element);
        let traffic = &count * (bytes / warp.points(None));
        // L1 serves the points of a block that share an element, and the neighbours in a stencil.
        let sharing = forall
            .layout
            .axes
            .iter()
            .filter(|axis| !element.depends_on(axis.dim));
        let sharers = sharing.map(|axis| axis.tiling().size).product::<i64>() as f64;
        let is_near = |other: &Reference| {
            let mut pairs = other.element.subscripts.iter().zip(&element.subscripts);
            other.element.array == element.array
                && !other.kind.writes()
                && pairs.all(|(one, own)| (one - own).as_constant().is_some())
        };
        let misses = match is_store {
            true => traffic.clone(),
            false if earlier.iter().any(is_near) => 0.into(),
            false => traffic.min(&count * (bytes / elements / sharers)),
        };
        self.counters.atomics += count * i64::from(reference.is_atomic());
        let footprint = self.footprint(&self.statements[&id], element);
        self.request((element.array, is_store), traffic, misses, footprint);
    }

    /// A contraction also runs on the points of its tile that are past the edge of the domain.
    pub(super) fn product(
        &mut self,
        forall: &Forall,
        compute: &Compute,
        product: &Product,
        path: &Path,
    ) {
        let (nest, layout) = (&compute.nests[0], &forall.layout);
        let (id, steps) = (
            nest.statements[0],
            compute.tile.map_or(1, |tile| tile.size) as f64,
        );
        let ([columns, rows], mix) = ([&layout.axes[0], &layout.axes[1]], self.mix(id));
        let points = &self.statements[&id];
        let mut dims = [&self.plan.host[..], &nest.loops].concat();
        let tilings = [&self.plan.tilings[..], &layout.tilings()].concat();
        let all_steps = points.count(&kept(dims.iter().copied(), &tilings));
        // Points that lack a step skip it, so a triangle's side is not padded.
        let mut area = 1;
        for axis in [columns, rows] {
            match nest
                .loops
                .iter()
                .any(|&step| points.couples(axis.dim, step))
            {
                true => dims.push(axis.dim),
                false => area *= axis.tiling().size,
            }
        }
        let instances = points.count(&kept(dims, &tilings)) * area;
        let mut operands = compute
            .operands
            .iter()
            .map(|&buffer| self.bytes(self.plan.buffers[buffer].array()));
        let operand_bytes =
            operands.next().unwrap_or(4) as f64 * compute.operands.len() as f64 / 2.0;
        let (owned, warps) = (
            layout.owned() as f64,
            (self.plan.threads / WARP).max(1) as f64,
        );
        let (instructions, flops) = arithmetic(mix);
        let (unit, flops, instructions, shared_bytes) = match &product.mma {
            // Each warpgroup reads all of the right operand, and its own rows of the left.
            Some(mma) if mma.shape.is_of_warpgroup() => {
                let edges = (columns.piece() + mma.shape.rows) as f64;
                (Unit::Wgmma, 2.0, 0.5, warps / 4.0 * edges * operand_bytes)
            }
            Some(mma) => {
                let (terms, edges) = (
                    mma.terms.len() as f64,
                    (columns.piece() + rows.piece()) as f64,
                );
                let mmas =
                    terms * owned * WARP as f64 / (mma.shape.rows * 8 * mma.shape.steps) as f64;
                // Each lane computes its own elements of a fragment that `ldmatrix` cannot fetch.
                let step = compute.tile.map_or(0, |tile| tile.dim);
                let fragment = |axis: usize| {
                    let operands = compute.operands.iter().map(|&own| &self.plan.buffers[own]);
                    let mut tiles = operands.filter_map(SharedBuffer::operand);
                    let is_fetched = !mma.shape.precision.is_packed()
                        || tiles.any(|tile| mma.loads_matrices(axis, step, tile));
                    let each = match is_fetched {
                        true => (mma.shape.precision.bytes() as f64 / 2.0).min(1.0),
                        false => instructions + compute.operands.len() as f64 - 3.0,
                    };
                    layout.axes[axis].piece() as f64 * each / WARP as f64
                };
                (
                    Unit::of_mma(mma.shape.precision),
                    2.0 * terms,
                    mmas + fragment(0) + fragment(1),
                    warps * edges * operand_bytes,
                )
            }
            None => {
                let loads = (columns.repeats + rows.repeats) as f64;
                // Lanes share what they load, but a request of 16 bytes each still takes two passes.
                (
                    Unit::of(mix),
                    flops,
                    owned * instructions + loads,
                    warps * loads * 256.0,
                )
            }
        };
        self.add_flops(unit, instances * flops);
        let counters = &mut self.counters;
        counters.shared_bytes += all_steps * shared_bytes;
        counters.instructions += &path.times * (steps * instructions);
    }
}
