//! Tells whether two pieces of code are the same but for what they work on.

use crate::emit::statement::literal;
use polyacc_dialects::prelude::*;
use std::collections::HashMap;

/// These say what a kernel is called and where it came from, and not what it does.
const LABELS: [&str; 3] = ["sym_name", "polyacc.strategy", "polyacc.chosen_by"];

/// Equal for operations that differ only in their locations and in the values from above that are no literals.
/// It holds the addresses of what MLIR has uniqued, so it must not be ordered.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Structure(Vec<usize>);

impl Structure {
    pub fn of<'c>(roots: &[Op<'c>]) -> Self {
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
