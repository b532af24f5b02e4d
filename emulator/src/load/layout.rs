//! Orders basic blocks so that running the lanes that are furthest behind makes a warp reconverge.
//!
//! The order is topological, with each loop in one piece. All the back edges of a loop go through
//! one new block at its end, so that no lane starts an iteration before the others end the last.
//! The order of blocks in the text has no effect.

use super::ir::{Block, BlockId};
use std::collections::HashMap;

enum Work {
    Place(BlockId),
    /// Blocks to be ordered, of which the first is the entry.
    Region(Vec<BlockId>),
}

/// The reachable blocks in order, the entry first.
pub fn order(blocks: &mut Vec<Block<'_>>) -> Vec<BlockId> {
    let mut order = Vec::new();
    let mut pending = vec![Work::Region((0..blocks.len()).collect())];
    while let Some(work) = pending.pop() {
        let region = match work {
            Work::Place(block) => {
                order.push(block);
                continue;
            }
            Work::Region(region) => region,
        };
        for component in components(blocks, &region) {
            let header = component[0];
            if component.len() == 1 && blocks[header].successors().all(|next| next != header) {
                pending.push(Work::Place(header));
                continue;
            }
            let latch = blocks.len();
            blocks.push(Block {
                instructions: Vec::new(),
                next: Some(header),
            });
            for &block in &component {
                let back_edges = blocks[block]
                    .successors_mut()
                    .filter(|next| **next == header);
                back_edges.for_each(|next| *next = latch);
            }
            pending.extend([Work::Place(latch), Work::Region(component)]);
        }
    }
    order
}

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    /// At this position among the blocks that have no component yet.
    Open(usize),
    Done,
}

/// The strongly connected components that the region's entry reaches, last first, each starting
/// with the block by which it was entered. This is Gabow's path-based algorithm.
fn components(blocks: &[Block<'_>], region: &[BlockId]) -> Vec<Vec<BlockId>> {
    let mut marks: HashMap<_, _> = region.iter().map(|&block| (block, Mark::Unseen)).collect();
    let mut components = Vec::new();
    let (mut open, mut roots) = (vec![region[0]], vec![0]);
    let mut path = vec![(0, blocks[region[0]].successors())];
    marks.insert(region[0], Mark::Open(0));
    while let Some((position, successors)) = path.last_mut() {
        let Some(next) = successors.next() else {
            if roots.pop_if(|root| root == position).is_some() {
                let component = open.split_off(*position);
                marks.extend(component.iter().map(|&block| (block, Mark::Done)));
                components.push(component);
            }
            path.pop();
            continue;
        };
        match marks.get(&next) {
            Some(Mark::Unseen) => {
                marks.insert(next, Mark::Open(open.len()));
                roots.push(open.len());
                path.push((open.len(), blocks[next].successors()));
                open.push(next);
            }
            Some(&Mark::Open(earlier)) => {
                roots.truncate(roots.partition_point(|&root| root <= earlier));
            }
            Some(Mark::Done) | None => {}
        }
    }
    components
}
