//! Finds kernels that differ only in their arrays, so that each is generated and assembled once.

use super::placement::Placements;
use crate::emit::statement::literal;
use crate::scop::Model;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Program;
use std::collections::HashMap;

/// These say what a kernel is called and where it came from, and not what it does.
const LABELS: [&str; 3] = ["sym_name", "polyacc.strategy", "polyacc.chosen_by"];

/// Equal for operations that differ only in their locations and in the values from above that are no literals.
/// It holds the addresses of what MLIR has uniqued, so it must not be ordered.
#[derive(PartialEq, Eq, Hash)]
struct Structure(Vec<usize>);

impl Structure {
    fn of<'c>(roots: &[Op<'c>]) -> Self {
        let (mut words, mut numbers) = (Vec::new(), HashMap::new());
        let mut add = |words: &mut Vec<usize>, values: Vec<Value<'c>>| {
            words.push(values.len());
            for value in values {
                let next = numbers.len();
                let number = *numbers.entry(value).or_insert(next);
                words.push(number);
                if number == next {
                    words.push(value.ty().to_raw().ptr.addr());
                    words.extend(literal(value).map_or(vec![0], label));
                }
            }
        };
        for op in roots.iter().flat_map(|root| root.walk()) {
            words.extend(label(op));
            add(&mut words, op.operands());
            add(&mut words, op.results());
            for blocks in op.regions() {
                words.push(blocks.len());
                for block in blocks {
                    words.push(block.ops().len());
                    add(&mut words, block.arguments());
                }
            }
        }
        Self(words)
    }
}

/// An operation's name and attributes.
fn label(op: Op) -> Vec<usize> {
    let mut attributes = op.attrs();
    attributes.retain(|(name, _)| !LABELS.contains(name));
    let each = attributes
        .iter()
        .flat_map(|(name, value)| [name.as_ptr().addr(), value.to_raw().ptr.addr()]);
    [op.name().as_ptr().addr(), attributes.len()]
        .into_iter()
        .chain(each)
        .collect()
}

/// All that the code of a program's kernels is made from.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Origin {
    /// Of the program as it was mapped, which SCoPs that are alike share.
    address: usize,
    statements: Structure,
    arrays: String,
}

impl Origin {
    /// `adapted` is the `mapped` program, after its `placements`.
    pub fn new(model: &Model, [mapped, adapted]: [&Program; 2], placements: &Placements) -> Self {
        let elements = Vec::from_iter(model.arrays.iter().map(|array| array.element.to_string()));
        Self {
            address: std::ptr::from_ref(mapped).addr(),
            statements: Structure::of(&model.statements),
            arrays: format!("{elements:?} {:?} {placements:?}", adapted.arrays),
        }
    }
}

/// The kernels of one `gpu.module`.
#[derive(Default)]
pub(super) struct Known<'c> {
    /// The names of each program's.
    pub programs: HashMap<Origin, Vec<String>>,
    /// The forms of each, by their number of operations, which tells most apart.
    kernels: HashMap<usize, Vec<Vec<Op<'c>>>>,
}

impl<'c> Known<'c> {
    /// If there is a kernel with the same `forms`, erases these and returns its name.
    pub fn share(&mut self, forms: Vec<Op<'c>>) -> Option<String> {
        let size = forms.iter().map(|form| form.walk().len()).sum();
        let (others, own) = (
            self.kernels.entry(size).or_default(),
            std::cell::LazyCell::new(|| Structure::of(&forms)),
        );
        let Some(earlier) = others.iter().find(|other| Structure::of(other) == *own) else {
            others.push(forms.clone());
            return None;
        };
        forms.iter().for_each(|form| form.erase());
        earlier[0].string("sym_name").map(str::to_owned)
    }
}
