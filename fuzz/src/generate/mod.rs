//! From a seed to a program: one or two families of nests, bent by random quirks.

mod builder;
mod contractions;
mod counters;
mod guards;
mod host_code;
mod layers;
mod nests;
mod parts;
mod passes;
mod producers;
mod recurrences;
mod scans;
mod solvers;
mod stencils;
mod text;
mod unroll;

use polyacc_lowering::{Arch, FloatMode, Strategy};

use crate::case::{Case, Settings, joined};
use crate::element::Element::{self, *};
use crate::print;
use crate::program::{Program, Size};
use crate::random::Random;
use builder::Builder;

pub struct Family {
    pub name: &'static str,
    /// How often it is drawn.
    weight: usize,
    build: Build,
}

enum Build {
    /// It adds to a tree.
    Nests(fn(&mut Builder)),
    /// It writes a whole case, and is drawn only by name.
    Text(fn(Random) -> Case),
}

const fn text(name: &'static str, write: fn(Random) -> Case) -> Family {
    Family {
        name,
        weight: 0,
        build: Build::Text(write),
    }
}

impl Family {
    fn add_nests(&self, b: &mut Builder) {
        if let Build::Nests(build) = self.build {
            build(b);
        }
    }
}

const fn family(name: &'static str, weight: usize, build: fn(&mut Builder)) -> Family {
    Family {
        name,
        weight,
        build: Build::Nests(build),
    }
}

pub static FAMILIES: [Family; 38] = [
    family("nest", 20, nests::random),
    family("elementwise", 6, nests::elementwise),
    family("indirect", 4, nests::indirect),
    family("product", 12, contractions::product),
    family("in-place-product", 2, contractions::in_place),
    family("convolution", 4, contractions::convolution),
    family("matrix-pass", 10, passes::over_matrix),
    family("reduction", 4, passes::whole),
    family("row-pipeline", 5, passes::row_pipeline),
    family("sweep", 6, stencils::single),
    family("time-loop", 8, stencils::time_loop),
    family("gauss-seidel", 2, stencils::in_place),
    family("lu", 3, solvers::lu),
    family("cholesky", 3, solvers::cholesky),
    family("triangular-solve", 3, solvers::triangular),
    family("dynamic-program", 4, recurrences::dynamic_program),
    family("pivot", 3, recurrences::pivot),
    family("narrow", 2, recurrences::narrow),
    family("scan", 7, scans::scan),
    family("thin-product", 2, contractions::thin),
    family("batch", 4, batch),
    family("narrow-product", 4, contractions::narrow),
    family("attention", 4, passes::attention),
    family("normal-equations", 2, passes::normal_equations),
    family("producers", 7, producers::folded),
    family("position", 3, producers::position),
    family("red-black", 2, stencils::red_black),
    family("volume", 2, stencils::volume),
    family("blocked-solver", 3, solvers::blocked),
    // It mostly ends on the host, and so would hide the faults of a family that it shared a program with.
    family("stray-subscript", 0, nests::stray_subscripts),
    text("host-code", host_code::between_nests),
    text("short-of-memory", host_code::short_of_memory),
    text("counted-while", counters::counted_while),
    text("guards", guards::guarded),
    text("complex", parts::complex),
    text("vectors", parts::vectors),
    text("atomics", parts::atomics),
    text("layers", layers::long),
];

fn batch(b: &mut Builder) {
    let problem = b.random.pick(&[
        solvers::lu,
        solvers::cholesky,
        solvers::triangular,
        stencils::time_loop,
        recurrences::dynamic_program,
        recurrences::pivot,
        recurrences::narrow,
    ]);
    b.batch(problem);
}

pub struct Generated {
    pub family: &'static str,
    pub program: Option<Program>,
    pub case: Case,
}

pub fn generate(seed: u64, family: Option<&'static Family>) -> Generated {
    let mut random = Random::new(seed);
    let drawn = draw(&mut random);
    let family = family.unwrap_or(drawn);
    if let Build::Text(write) = family.build {
        return Generated {
            family: family.name,
            program: None,
            case: write(random),
        };
    }
    let (settings, element) = (settings(&mut random), element(&mut random));
    let mut b = Builder::new(random, settings, element);
    let build = |b: &mut Builder| {
        family.add_nests(b);
        if b.random.percent(10) {
            draw(&mut b.random).add_nests(b);
        }
    };
    if b.random.percent(8) {
        let steps = b.size(1..=4);
        b.each(0, steps, |b, _| build(b));
    } else if b.random.percent(6) {
        b.batch(build);
    } else {
        build(&mut b);
    }
    let (mut program, mut random) = b.finish();
    if random.percent(10) {
        for _ in 0..random.pick(&[1, 1, 1, 2]) {
            unroll::some_loop(&mut program, &mut random);
        }
    }
    for size in &mut program.sizes {
        if random.percent(5) {
            (size.values.iter_mut()).for_each(|value| *value -= *value % Size::GRAIN);
        }
    }
    loop {
        match print::case(&program) {
            Ok(case) => {
                return Generated {
                    family: family.name,
                    program: Some(program),
                    case,
                };
            }
            Err(call) => reduce_sizes(&mut program, call),
        }
    }
}

fn draw(random: &mut Random) -> &'static Family {
    let lots = FAMILIES
        .iter()
        .flat_map(|family| vec![family; family.weight]);
    random.pick(&Vec::from_iter(lots))
}

fn settings(random: &mut Random) -> Settings {
    Settings {
        arch: Arch::new(random.pick(&[75, 80, 90, 90])).expect("these are supported"),
        fp: match random.below(100) {
            0..15 => FloatMode::Strict,
            15..35 => FloatMode::Fast,
            _ => FloatMode::Reorder,
        },
        options: options(random),
        isl_budget: (random.percent(12))
            .then(|| random.within(1..=9) as u64 * random.pick(&[3_000, 30_000, 100_000])),
        warps: random.percent(75).then(|| random.within(1..=999) as u64),
        assembles: random.percent(8),
        memory_mib: None,
    }
}

fn options(random: &mut Random) -> Vec<String> {
    if random.percent(12) {
        return vec!["target=cpu".into()];
    }
    let sides = [16, 32, 64, 128];
    let disabled = (0..random.within(1..=4)).map(|_| random.pick(Strategy::NAMES).1);
    let disabled = joined(disabled, ",");
    let chances = [
        (
            30,
            format!("tile={}x{}", random.pick(&sides), random.pick(&sides)),
        ),
        (20, format!("disable={disabled}")),
        (10, format!("block-size={}", 32 << random.below(6))),
        (15, format!("wavefront-tile={}", 4 << random.below(5))),
        (15, format!("time-tile={}", random.within(2..=9))),
        (
            8,
            format!("shared-bytes={}", random.pick(&[0, 1000, 8192, 20000])),
        ),
        (5, "unaligned=true".into()),
    ];
    let drawn = chances
        .into_iter()
        .filter(|&(percentage, _)| random.percent(percentage));
    let mut options = Vec::from_iter(drawn.map(|(_, option)| option));
    // At such small sizes the model would pass over most candidates.
    if random.percent(80) {
        options.extend(scrambled(random));
    }
    options
}

/// One in ten also gets the CPU's code as its fallback, and a threshold that leaves some nests to that.
fn scrambled(random: &mut Random) -> Vec<String> {
    let seed = random.below(10_000);
    let mut options = vec![format!("scramble={seed}")];
    if seed.is_multiple_of(10) {
        let least = [0, 10_000, 100_000, 1_000_000][seed / 10 % 4];
        options.extend(["fallback=cpu".into(), format!("min-compute={least}")]);
    }
    options
}

fn element(random: &mut Random) -> Element {
    if random.percent(20) {
        random.pick(&[I1, I8, I8, I16, I16, Index, F16, F16, Bf16, Bf16])
    } else {
        random.pick(&[I32, I32, I64, F32, F32, F64, F64, F64])
    }
}

/// Takes a fifth off each size of a call, but keeps a long sum long while the others can give way.
fn reduce_sizes(program: &mut Program, call: usize) {
    let is_middling = |value: i64| (4..contractions::LONG_SUM).contains(&value);
    let spares_long = program
        .sizes
        .iter()
        .any(|size| is_middling(size.in_call(call)));
    for size in &mut program.sizes {
        let value = &mut size.values[if size.is_static { 0 } else { call }];
        if !spares_long || is_middling(*value) {
            *value = *value * 4 / 5;
        }
    }
}
