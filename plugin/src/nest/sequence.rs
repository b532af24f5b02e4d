//! Loops that follow each other, and so may be fused.

use crate::llvm::{Block, Loops};

use super::Shape;

/// The longest way from one loop to the next.
const MAX_BLOCKS: usize = 6;

#[derive(Clone)]
pub struct Sequence {
    /// The outermost loops. There is at least one.
    pub loops: Vec<usize>,
    /// Each block between them, and the one that follows it unless a loop is skipped.
    pub between: Vec<[Block; 2]>,
    /// All, each after those that dominate it.
    pub blocks: Vec<Block>,
}

impl Sequence {
    pub fn of(loops: &Loops, number: usize) -> Self {
        Self {
            loops: vec![number],
            between: Vec::new(),
            blocks: loops.blocks(number).to_vec(),
        }
    }

    pub fn last(&self) -> usize {
        self.loops[self.loops.len() - 1]
    }

    /// With the loop that control reaches next, if it skips none.
    pub fn longer(&self, loops: &Loops) -> Option<Self> {
        let (parent, exit) = (
            loops.parent(self.last()),
            Shape::of(loops, self.last()).ok()?.exit,
        );
        let mut found = Vec::new();
        ways(loops, parent, &mut vec![exit], &mut found);
        let skips = |(next, _): &(usize, _)| {
            let mut after = Vec::new();
            Shape::of(loops, *next)
                .into_iter()
                .for_each(|own| ways(loops, parent, &mut vec![own.exit], &mut after));
            found
                .iter()
                .filter(|(other, _)| after.iter().any(|own| own.0 == *other))
                .count()
        };
        let (next, way) = found
            .iter()
            .max_by_key(|own| skips(own))
            .filter(|own| !self.loops.contains(&own.0))?;
        let is_only_way = found.iter().filter(|own| own.0 == *next).count() == 1;
        let mut longer = self.clone();
        longer.loops.push(*next);
        longer
            .between
            .extend(way.windows(2).map(|pair| [pair[0], pair[1]]));
        longer
            .blocks
            .extend(way[..way.len() - 1].iter().chain(loops.blocks(*next)));
        is_only_way.then_some(longer)
    }
}

/// Adds each way by which `way` goes on to a loop in `parent`, within one iteration of that.
fn ways(
    loops: &Loops,
    parent: Option<usize>,
    way: &mut Vec<Block>,
    found: &mut Vec<(usize, Vec<Block>)>,
) {
    let block = way[way.len() - 1];
    match loops.headed_by(block) {
        Some(next) if loops.parent(next) == parent => found.push((next, way.clone())),
        None if loops.around(block).next() == parent
            && way.len() <= MAX_BLOCKS
            && block.terminator().is("br") =>
        {
            for next in block.successors() {
                way.push(next);
                ways(loops, parent, way, found);
                way.pop();
            }
        }
        _ => {}
    }
}
