//! What a plan does: its flops and bytes, and the chain of one thread.
//!
//! What statements do is counted for each instance. What a block does as a whole is counted for a block
//! in the middle of the domain, and multiplied by the blocks that have work.

use std::collections::BTreeMap;

use polyacc_cost::{Formula, Rate};

use super::count::{Kept, Points, kept};
use super::value;
use super::warp::Warp;
use crate::analysis::flat::Tiling;
use crate::analysis::reference::{Element, Reference};
use crate::code::{Code, Cond, Expr, Node, Var, from_isl};
use crate::gpu::plan::{
    BoxTile, Compute, Fill, Forall, Gather, KernelPlan, Method, Nest, OperandTile, Product,
    SharedBuffer, Source, Step, WriteBack,
};
use crate::gpu::target::{SECTOR_BYTES, WARP};
use crate::isl::{Dim, Result, Set};
use crate::mix::Mix;
use crate::scop::{ArrayId, Precision, StmtId};

/// The instructions that find a thread's point, and those that a loop and an access add.
const PROLOGUE: f64 = 20.0;
const LOOP: f64 = 4.0;
const ACCESS: f64 = 2.0;
/// The cycles of a barrier, of a shuffle and of a load from shared memory.
const EXCHANGE_CYCLES: f64 = 30.0;
/// ptxas starts the loads of this many iterations together.
const LOADS_AHEAD: f64 = 4.0;

/// The units that do floating point, in the order of [`Counters::flops`].
pub const UNITS: [Rate; 4] = [
    Rate::SingleFlops,
    Rate::DoubleFlops,
    Rate::DoubleMmaFlops,
    Rate::HalfMmaFlops,
];

/// Totals over all launches, and last what one thread does.
#[derive(Default)]
pub struct Counters {
    pub launches: Formula,
    pub blocks: Formula,
    pub flops: [Formula; UNITS.len()],
    /// The bytes of the sectors that warps request.
    pub traffic: Formula,
    /// For each array, and whether it is written, those that miss L1.
    pub cache_bytes: BTreeMap<(ArrayId, bool), Formula>,
    /// Likewise the bytes that each launch touches, however often.
    pub footprints: BTreeMap<(ArrayId, bool), Formula>,
    pub shared_bytes: Formula,
    pub atomics: Formula,

    pub instructions: Formula,
    /// The cycles that it stalls at barriers and for results.
    pub stalls: Formula,
    /// How often it waits for global memory.
    pub waits: Formula,
    /// The same, where it goes on with other work meanwhile.
    pub overlapped_waits: Formula,
}

/// The way to a step.
#[derive(Clone)]
struct Path<'p> {
    values: BTreeMap<Var, Formula>,
    /// How often a block gets there.
    times: Formula,
    /// The loops of the schedule around it, the host's included.
    loops: Vec<u32>,
    forall: Option<&'p Forall>,
}

impl Path<'_> {
    fn value(&self, expr: &Expr) -> Formula {
        value(expr, &|var| {
            self.values.get(&var).cloned().unwrap_or_default()
        })
    }

    /// Binds `var` to the middle of its range, and returns the length of that.
    fn enter(&mut self, var: Var, first: &Expr, last: &Expr) -> Formula {
        let (first, last) = (self.value(first), self.value(last));
        self.values.insert(var, (&first + &last).floor_div(2));
        (last - first + 1).max(1)
    }
}

struct Counter<'p> {
    plan: &'p KernelPlan<'p>,
    statements: BTreeMap<StmtId, Points>,
    /// All of those.
    points: Points,
    /// How many launches go over the same tiles, beyond the host's loops.
    passes: Formula,
    counters: Counters,
}

impl Counters {
    pub fn of(plan: &KernelPlan) -> Result<Self> {
        let (schedule, launches) = (&plan.schedule, Points::new(&plan.launches)?);
        let own = |&id: &StmtId| Ok((id, Points::new(&schedule.statements[&id].times)?));
        let mut counter = Counter {
            plan,
            statements: plan.statements.iter().map(own).collect::<Result<_>>()?,
            points: Points::new(&schedule.times(plan.statements.iter().copied())?)?,
            passes: 1.into(),
            counters: Self {
                launches: count_launches(plan, &launches)?,
                instructions: PROLOGUE.into(),
                ..Self::default()
            },
        };
        let mut path = counter.middle_block(&launches);
        counter.steps(&plan.steps, &mut path)?;
        Ok(counter.counters)
    }
}

/// A few waves are counted exactly, since one more is a large error.
fn count_launches(plan: &KernelPlan, launches: &Points) -> Result<Formula> {
    let all = launches.all();
    if !plan.host.is_empty() || plan.launches.dim(Dim::Set)? != 1 {
        return Ok(all);
    }
    let (first, last) = from_isl::bounds(&plan.launches, 0)?;
    Ok(all.min(value(&(&last - &first + 1), &|_| Formula::default()).max(0)))
}

/// The instructions of one instance, without its accesses, and its flops. The figures for divisions and
/// functions are those of libdevice's code.
fn arithmetic(
    Mix {
        operations: all,
        is_double,
        ..
    }: &Mix,
) -> (f64, f64) {
    let (division, function) = if *is_double { (20.0, 30.0) } else { (8.0, 11.0) };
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

impl<'p> Counter<'p> {
    /// Counts the blocks too.
    fn middle_block(&mut self, launches: &Points) -> Path<'p> {
        let (plan, middle) = (self.plan, self.points.middle());
        let mut values = BTreeMap::from_iter((0..).map(Var::Time).zip(middle.iter().cloned()));
        let wave = launches.middle().get(plan.host.len()).cloned();
        let is_wavefront = plan.grid.len() < plan.tilings.len();
        if let (Some(wave), false) = (wave, is_wavefront) {
            let outer = launches.count(&kept(0..plan.host.len() as u32, &[]));
            self.passes = self.counters.launches.per(&outer);
            values.insert(Var::Wave(0), wave);
        }
        let tile =
            |&Tiling { dim, size }: &Tiling| (Var::Tile(dim), middle[dim as usize].floor_div(size));
        values.extend(plan.tilings.iter().map(tile));
        let mut path = Path {
            values,
            times: 1.into(),
            loops: plan.host.clone(),
            forall: None,
        };
        self.counters.blocks = if plan.tilings.is_empty() {
            let axes = plan
                .grid
                .iter()
                .map(|axis| path.enter(axis.var, &axis.first, &axis.last));
            axes.product::<Formula>() * &self.counters.launches
        } else {
            self.points
                .count(&kept(plan.host.iter().copied(), &plan.tilings))
                * &self.passes
        };
        path
    }

    fn steps(&mut self, steps: &'p Code<Step>, path: &mut Path<'p>) -> Result<()> {
        for node in steps {
            let mut inner = path.clone();
            match node {
                Node::Let(var, _) if path.values.contains_key(var) => {}
                Node::Let(var, bound) => drop(path.values.insert(*var, inner.value(bound))),
                Node::For {
                    var,
                    first,
                    last,
                    body,
                    ..
                } => {
                    inner.times = &path.times * inner.enter(*var, first, last);
                    if let Var::Time(dim) = var {
                        inner.loops.push(*dim);
                    }
                    self.counters.instructions += &inner.times * LOOP;
                    self.steps(body, &mut inner)?;
                }
                Node::If(condition, then, otherwise) => {
                    // Any other guard only spares idle blocks, or the ends of a pipeline.
                    if !otherwise.is_empty() {
                        inner.times = &path.times / 2;
                    } else if condition
                        .operands()
                        .iter()
                        .any(|side| side.mentions(Var::Wave(0)))
                    {
                        inner.times = path.times.per(&self.passes);
                    }
                    self.steps(then, &mut inner.clone())?;
                    self.steps(otherwise, &mut inner)?;
                }
                Node::Leaf(Step::Forall(forall)) => {
                    inner.forall = Some(forall);
                    self.steps(&forall.steps, &mut inner)?;
                }
                Node::Leaf(Step::Fill(fill)) => self.fill(fill, path)?,
                Node::Leaf(Step::WriteBack(copy)) => self.write_back(copy, path)?,
                Node::Leaf(Step::Barrier) => {
                    self.counters.stalls += &path.times * (2.0 * EXCHANGE_CYCLES)
                }
                Node::Leaf(step) => path
                    .forall
                    .map_or(Ok(()), |own| self.in_forall(step, own, path))?,
            }
        }
        Ok(())
    }

    fn in_forall(&mut self, step: &Step, forall: &Forall, path: &Path) -> Result<()> {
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
                self.combine(forall, tile, (warps.log2() - 1.0).max(0.0), warps.log2(), path);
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
            Step::Update(statement, tile) => self.update(forall, statement, tile, path),
            _ => {}
        }
        Ok(())
    }

    fn bytes(&self, array: ArrayId) -> i64 {
        self.plan.schedule.arrays.element_bytes(array)
    }

    fn mix(&self, statement: StmtId) -> &'p Mix {
        &self.plan.schedule.scop.statements[statement.0].mix
    }

    /// Adds `flops`, if `array` holds floats as far as the statements show.
    fn add_flops_like(&mut self, array: ArrayId, flops: Formula) {
        let mut mixes = self.plan.statements.iter().map(|&id| self.mix(id));
        if mixes.any(|mix| mix.operations.float > 0.0) {
            self.counters.flops[usize::from(self.bytes(array) == 8)] += flops;
        }
    }

    /// Each thread does `operations` on a tile, in `rounds` that wait for other threads' values.
    fn combine(&mut self, forall: &Forall, tile: usize, operations: f64, rounds: f64, path: &Path) {
        let threads = &self.counters.blocks * &path.times * self.plan.threads;
        self.add_flops_like(forall.registers[tile].element.array, threads * operations);
        self.counters.instructions += &path.times * (3.0 * operations);
        self.counters.stalls += &path.times * (rounds * EXCHANGE_CYCLES);
    }

    /// Requests of `traffic` bytes, of which `misses` go past L1 and `footprint` are distinct in a launch.
    fn request(
        &mut self,
        key: (ArrayId, bool),
        traffic: Formula,
        misses: Formula,
        footprint: Formula,
    ) {
        let counters = &mut self.counters;
        counters.traffic += traffic;
        *counters.cache_bytes.entry(key).or_default() += misses;
        let known = counters.footprints.entry(key).or_default();
        *known = if known.as_constant() == Some(0.0) {
            footprint
        } else {
            known.max(footprint)
        };
    }

    fn footprint(&self, points: &Points, element: &Element) -> Formula {
        let dims = points.distinguishing(element, &self.plan.host);
        let by_block = |tiling: &&Tiling| {
            element
                .subscripts
                .iter()
                .any(|own| own.mentions(Var::Tile(tiling.dim)))
        };
        let tilings = Vec::from_iter(self.plan.tilings.iter().filter(by_block).copied());
        points.count(&kept(dims, &tilings)) * &self.passes * self.bytes(element.array)
    }

    /// `dims` point by point, in each block.
    fn in_each_block(&self, dims: &[u32]) -> Kept {
        kept(dims.iter().copied(), &self.plan.tilings)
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
        let (bytes, _) = warp.request(&own.element, self.bytes(own.element.array));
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
            let bytes =
                &results * (warp.request(element, self.bytes(element.array)).0 / warp.points(None));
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
    fn nest(&mut self, forall: &Forall, (compute, nest): (&Compute, &Nest), earlier: &mut Vec<Element>, path: &Path) {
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
            let (instances, (mut instructions, flops)) =
                (points.all() * &redundancy, arithmetic(mix));
            let mut trips = match nest.loops.is_empty() {
                true => 1.into(),
                false => points.all().per(&points.count(&once)),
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
                let is_repeated = !kind.writes() && (earlier.contains(element) || self.is_forwarded(nest, element));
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
            counters.flops[usize::from(mix.is_double)] += instances * flops;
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
        let mut all = self.plan.schedule.references(nest.statements.iter().copied());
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
        let narrow = element.is_indirect().then(|| Warp::of_points(forall, None, 1));
        let warp = narrow.as_ref().unwrap_or(warp);
        let (bytes, elements) = warp.request(element, self.bytes(element.array));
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
    fn product(&mut self, forall: &Forall, compute: &Compute, product: &Product, path: &Path) {
        let (nest, layout) = (&compute.nests[0], &forall.layout);
        let (id, steps) = (
            nest.statements[0],
            compute.tile.map_or(1, |tile| tile.size) as f64,
        );
        let ([columns, rows], mix) = ([&layout.axes[0], &layout.axes[1]], self.mix(id));
        let area = (columns.tiling().size * rows.tiling().size) as f64;
        let all_steps = self.statements[&id]
            .count(&self.in_each_block(&[&self.plan.host[..], &nest.loops].concat()));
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
            Some(mma) => {
                let (terms, edges) = (
                    mma.terms.len() as f64,
                    (columns.piece() + rows.piece()) as f64,
                );
                let unit = if mma.shape.precision == Precision::Double {
                    2
                } else {
                    3
                };
                let mmas =
                    terms * owned * WARP as f64 / (mma.shape.rows * 8 * mma.shape.steps) as f64;
                (
                    unit,
                    2.0 * terms,
                    mmas + edges / WARP as f64,
                    warps * edges * operand_bytes,
                )
            }
            None => {
                let loads = (columns.repeats + rows.repeats) as f64;
                // Lanes share what they load, but a request of 16 bytes each still takes two passes.
                (
                    usize::from(mix.is_double),
                    flops,
                    owned * instructions + loads,
                    warps * loads * 256.0,
                )
            }
        };
        let counters = &mut self.counters;
        counters.flops[unit] += &all_steps * (area * flops);
        counters.shared_bytes += all_steps * shared_bytes;
        counters.instructions += &path.times * (steps * instructions);
    }

    /// The share of the tiles of `tilings` that `points` fill.
    fn fullness(&self, points: &Points, tilings: &[Tiling]) -> Formula {
        let dims = tilings.iter().map(|tiling| tiling.dim);
        let volume: i64 = tilings.iter().map(|tiling| tiling.size).product();
        (points.count(&kept(dims, &[]))).per(&(points.count(&kept([], tilings)) * volume))
    }

    fn fill(&mut self, fill: &Fill, path: &Path) -> Result<()> {
        let buffer = &self.plan.buffers[fill.buffer];
        let ring = buffer.ring();
        match buffer {
            SharedBuffer::Operand { tile, pipeline } => {
                self.fill_operand(tile, pipeline.map(|(step, _)| step), path)
            }
            SharedBuffer::Boxes(boxes) => {
                let share = 1.0 / ring.map_or(1, |ring| ring.window) as f64;
                self.copy_boxes(
                    boxes,
                    share,
                    (fill.from, false),
                    fill.elements.as_ref(),
                    path,
                )?;
            }
            SharedBuffer::Partials { .. } => {}
        }
        // A block's fills travel together.
        let share = &path.times / self.plan.buffers.len() as i64;
        match ring {
            Some(ring) => {
                self.counters.overlapped_waits += share / (ring.stages - ring.window).max(1)
            }
            None => self.counters.waits += share,
        }
        Ok(())
    }

    fn fill_operand(&mut self, tile: &OperandTile, step: Option<Tiling>, path: &Path) {
        let reads = |id: &&StmtId| {
            self.plan
                .schedule
                .references([**id])
                .any(|own| own.element == tile.element)
        };
        let points = self
            .statements
            .keys()
            .find(reads)
            .map_or(&self.points, |id| &self.statements[id]);
        let mut tiles = self.in_each_block(&path.loops);
        tiles.extend(step.map(|step| (step.dim, step.size)));
        let fills = points.count(&tiles);
        let bytes = &fills * self.fullness(points, &tile.tilings) * (tile.fetched_sectors() * SECTOR_BYTES);
        self.request(
            (tile.element.array, false),
            bytes.clone(),
            bytes,
            self.footprint(points, &tile.element),
        );
        self.counters.shared_bytes += fills * tile.bytes();
        let pieces = tile.len() as f64 / (tile.width * self.plan.threads) as f64;
        self.counters.instructions += &path.times * (2.0 * ACCESS * pieces.ceil());
    }

    fn write_back(&mut self, copy: &WriteBack, path: &Path) -> Result<()> {
        let SharedBuffer::Boxes(boxes) = &self.plan.buffers[copy.buffer] else {
            return Ok(());
        };
        let written = copy.within.as_ref().unwrap_or(&boxes[0]);
        self.copy_boxes(
            std::slice::from_ref(written),
            1.0,
            (copy.to, true),
            Some(&copy.elements),
            path,
        )
    }

    /// A block copies a `share` of each of `boxes`, or only what they have of `elements`.
    fn copy_boxes(
        &mut self,
        boxes: &[BoxTile],
        share: f64,
        key: (ArrayId, bool),
        elements: Option<&Set>,
        path: &Path,
    ) -> Result<()> {
        let (bytes, first) = (self.bytes(key.0), &boxes[0]);
        let (cells, row) = (
            first.cells() as f64 * boxes.len() as f64 * share,
            first.sizes.last().map_or(1, |&row| row),
        );
        let is_aligned = first
            .origin
            .last()
            .is_none_or(|origin| origin.is_multiple_of(SECTOR_BYTES / bytes));
        let row_bytes =
            (row * bytes).max(SECTOR_BYTES) + if is_aligned { 0 } else { SECTOR_BYTES - bytes };
        let copies = &self.counters.blocks * &path.times;
        let fullness = self.fullness(&self.points, &self.plan.tilings);
        // A face of a tile is fuller than the tile.
        let is_face = first.sizes.len() < self.plan.tilings.len();
        let mut copied = &copies * cells * if is_face { fullness.sqrt() } else { fullness };
        let mut footprint = first.elements.first().map_or(&copied * bytes, |element| {
            self.footprint(&self.points, element)
        });
        // Where they do not depend on the block, they may be few, as a border is.
        if let Some(elements) = elements.filter(|own| {
            own.parameter_names().is_ok_and(|names| {
                names
                    .iter()
                    .all(|name| matches!(Var::from_isl_name(name), Some(Var::Param(_))))
            })
        }) {
            let all = Points::new(elements)?.all() * &self.counters.launches * &path.times;
            (copied, footprint) = (copied.min(&all * if key.1 { 1 } else { 2 }), all * bytes);
        }
        let traffic = &copied * (row_bytes as f64 / row as f64);
        self.request(key, traffic.clone(), traffic, footprint);
        let pieces = copied.per(&self.counters.blocks) / (first.width * self.plan.threads);
        self.counters.instructions += pieces.max(1) * (5.0 * ACCESS);
        self.counters.shared_bytes += copied * bytes;
        Ok(())
    }
}
