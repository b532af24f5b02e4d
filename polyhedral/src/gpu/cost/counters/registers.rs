//! What the steps on a thread's tiles of registers count for.

use polyacc_cost::Formula;

use super::{ACCESS, Counter, EXCHANGE_CYCLES, LOADS_AHEAD, LOOP, Path, Unit};
use crate::gpu::cost::count::{Points, kept};
use crate::gpu::cost::warp::Warp;
use crate::gpu::plan::{Forall, Gather, Method, Source, Step};
use crate::gpu::target::WARP;
use crate::isl::{Result, Set};
use crate::scop::{ArrayId, StmtId};

impl Counter<'_> {
    pub(super) fn in_forall(&mut self, step: &Step, forall: &Forall, path: &Path) -> Result<()> {
        let (layout, warps) = (&forall.layout, (self.plan.threads / WARP).max(1) as f64);
        let registers = |tile: usize| forall.registers_of(tile) as f64;
        match *step {
            Step::Load(tile, ref points) => {
                self.move_tile(forall, tile, Some(points), false, path)?
            }
            Step::LoadAll(tile) => self.move_tile(forall, tile, None, false, path)?,
            Step::Store(tile, ref points) | Step::StoreIfWritten(tile, ref points) => {
                self.move_tile(forall, tile, Some(points), true, path)?;
            }
            Step::Compute(ref compute) => {
                let mut earlier = Vec::new();
                for nest in &compute.nests {
                    if !nest.loops.is_empty() {
                        earlier.clear();
                    }
                    match &compute.method {
                        Method::Product(product) => self.product(forall, compute, product, path),
                        _ => self.nest(forall, (compute, nest), &mut earlier, path),
                    }
                }
            }
            // In straight-line code, the first sum with the identity is folded away.
            Step::Reset(tile, Some(_))
                if forall.unroll > 1 && path.times.as_constant() != Some(1.0) =>
            {
                let threads = &self.counters.blocks * &path.times * self.plan.threads;
                self.add_flops_like(
                    forall.registers[tile].element.array,
                    threads * -registers(tile),
                );
            }
            Step::Gather(ref gather) => self.gather(forall, gather, path),
            Step::ReduceLanes(tile, _, lanes) => {
                // Each round halves the registers that are left. LLVM leaves the last to the lanes that need it.
                let (own, rounds) = (registers(tile), (lanes as f64).log2());
                self.combine(
                    forall,
                    tile,
                    (own - 2.0 + (rounds - own.log2()).max(0.0)).max(0.0),
                    rounds,
                    path,
                );
            }
            Step::ReduceWarps { tile, .. } if layout.lanes > WARP => {
                self.combine(
                    forall,
                    tile,
                    (warps.log2() - 1.0).max(0.0),
                    warps.log2(),
                    path,
                );
            }
            Step::ReduceWarps { tile, .. } => {
                self.combine(
                    forall,
                    tile,
                    registers(tile) * (warps - 1.0) / warps,
                    1.0,
                    path,
                );
            }
            Step::ScanLanes { tile, .. } => {
                let rounds = (WARP as f64).log2();
                self.combine(
                    forall,
                    tile,
                    2.0 * rounds + 2.0 * registers(tile),
                    rounds,
                    path,
                );
            }
            Step::ScanWarps { tile, .. } => {
                self.combine(
                    forall,
                    tile,
                    2.0 * warps.log2() + registers(tile),
                    warps.log2(),
                    path,
                );
            }
            Step::Rescale { partial, .. } => {
                let rounds = (layout.axes[0].threads as f64).log2();
                self.combine(
                    forall,
                    partial,
                    registers(partial) * (rounds + 3.0),
                    rounds,
                    path,
                );
            }
            Step::Multiply(tile, _) | Step::Divide(tile, _) => {
                self.combine(forall, tile, registers(tile), 0.0, path)
            }
            Step::Update(statement, tile) => self.update(forall, statement, tile, path),
            _ => {}
        }
        Ok(())
    }

    /// Adds `flops`, if `array` holds floats as far as the statements show.
    fn add_flops_like(&mut self, array: ArrayId, flops: Formula) {
        let mut mixes = self.plan.statements.iter().map(|&id| self.mix(id));
        if mixes.any(|mix| mix.operations.float > 0.0) {
            let is_double = self.bytes(array) == 8;
            self.add_flops(
                if is_double {
                    Unit::Double
                } else {
                    Unit::Single
                },
                flops,
            );
        }
    }

    /// Each thread does `operations` on a tile, in `rounds` that wait for other threads' values.
    fn combine(&mut self, forall: &Forall, tile: usize, operations: f64, rounds: f64, path: &Path) {
        let threads = &self.counters.blocks * &path.times * self.plan.threads;
        self.add_flops_like(forall.registers[tile].element.array, threads * operations);
        self.counters.instructions += &path.times * (3.0 * operations);
        self.counters.stalls += &path.times * (rounds * EXCHANGE_CYCLES);
    }

    fn move_tile(
        &mut self,
        forall: &Forall,
        tile: usize,
        points: Option<&Set>,
        is_store: bool,
        path: &Path,
    ) -> Result<()> {
        let (own, registers) = (&forall.registers[tile], forall.registers_of(tile));
        let points = points.map(Points::new).transpose()?;
        let (points, warp) = (
            points.as_ref().unwrap_or(&self.points),
            Warp::new(forall, None),
        );
        let (bytes, _) = self.sectors(&warp, &own.element);
        let misses =
            points.count(&self.in_each_block(&own.dims)) * (bytes / warp.points(Some(&own.dims)));
        // Warps that lie along another dimension each load the same elements.
        let others = forall
            .layout
            .axes
            .iter()
            .filter(|axis| !is_store && !own.dims.contains(&axis.dim));
        let traffic = &misses
            * others
                .map(|axis| axis.threads * axis.groups)
                .product::<i64>();
        let footprint = self.footprint(points, &own.element);
        self.request((own.element.array, is_store), traffic, misses, footprint);
        self.counters.instructions += &path.times * (ACCESS * registers as f64);
        self.counters.waits += &path.times * i64::from(!is_store);
        Ok(())
    }

    fn update(&mut self, forall: &Forall, statement: StmtId, tile: usize, path: &Path) {
        let (element, points) = (
            &forall.registers[tile].element,
            &self.statements[&statement],
        );
        let results = points.count(&kept(forall.point_dims.iter().copied(), &[]));
        if self.plan.source(forall, &[], element) == Source::Global {
            let (warp, footprint) = (Warp::new(forall, None), self.footprint(points, element));
            let bytes = &results * (self.sectors(&warp, element).0 / warp.points(None));
            for is_store in [false, true] {
                self.request(
                    (element.array, is_store),
                    bytes.clone(),
                    bytes.clone(),
                    footprint.clone(),
                );
            }
            self.counters.waits += &path.times;
        }
        self.add_flops_like(element.array, results);
    }

    fn gather(&mut self, forall: &Forall, gather: &Gather, path: &Path) {
        let Gather {
            statement,
            from,
            chunks: (first, last),
            ..
        } = gather;
        let chunks = (path.value(last) - path.value(first) + 1).max(1);
        let terms = self.statements[statement].count(&kept(forall.point_dims.iter().copied(), &[]))
            * &chunks;
        let (warp, bytes) = (Warp::new(forall, None), self.bytes(from.array));
        let each = match forall.layout.axes.is_empty() {
            true => bytes as f64,
            false => warp.request(from, bytes).0 / warp.points(None),
        };
        self.request(
            (from.array, false),
            &terms * each,
            &terms * each,
            &terms * bytes,
        );
        self.add_flops_like(from.array, terms);
        let trips = &path.times * chunks.ceil_div(forall.layout.lanes);
        self.counters.instructions += &trips * (LOOP + ACCESS);
        self.counters.waits += (trips / LOADS_AHEAD).max(&path.times);
    }
}
