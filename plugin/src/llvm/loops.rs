//! The loops of one function, and its dominators.

use std::collections::HashMap;
use std::ffi::c_void;

use llvm_sys::prelude::*;

use super::{Block, Value};

type Visit = extern "C" fn(&mut List, *const Block, usize, bool);
type List = Vec<(Vec<Block>, bool)>;

#[allow(improper_ctypes, reason = "C++ only hands the list back")]
unsafe extern "C" {
    fn polyaccNewDominators(function: LLVMValueRef) -> *mut c_void;
    fn polyaccDeleteDominators(tree: *mut c_void);
    fn polyaccDominates(tree: *mut c_void, one: Block, other: Block) -> bool;
    fn polyaccLoops(tree: *mut c_void, visit: Visit, list: &mut List);
}

/// Loops are numbered, outer ones before those inside them. An edit of the function outdates it all.
pub struct Loops {
    dominators: *mut c_void,
    blocks: Vec<Vec<Block>>,
    are_parallel: Vec<bool>,
    parents: Vec<Option<usize>>,
    innermost: HashMap<Block, usize>,
}

impl Loops {
    pub fn of(function: Value) -> Self {
        extern "C" fn add(list: &mut List, blocks: *const Block, count: usize, is_parallel: bool) {
            list.push((
                unsafe { std::slice::from_raw_parts(blocks, count) }.to_vec(),
                is_parallel,
            ));
        }
        let dominators = unsafe { polyaccNewDominators(function.0) };
        let (mut list, mut parents, mut innermost) = (Vec::new(), Vec::new(), HashMap::new());
        unsafe { polyaccLoops(dominators, add, &mut list) };
        let (blocks, are_parallel): (Vec<Vec<Block>>, _) = list.into_iter().unzip();
        for (number, own) in blocks.iter().enumerate() {
            parents.push(innermost.get(&own[0]).copied());
            innermost.extend(own.iter().map(|&block| (block, number)));
        }
        Self {
            dominators,
            blocks,
            are_parallel,
            parents,
            innermost,
        }
    }

    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.blocks.len()
    }

    /// Those of inner loops too. The first is its header.
    pub fn blocks(&self, number: usize) -> &[Block] {
        &self.blocks[number]
    }

    pub fn header(&self, number: usize) -> Block {
        self.blocks[number][0]
    }

    /// As `omp simd` says.
    pub fn is_parallel(&self, number: usize) -> bool {
        self.are_parallel[number]
    }

    pub fn parent(&self, number: usize) -> Option<usize> {
        self.parents[number]
    }

    /// The innermost first.
    pub fn around(&self, block: Block) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost.get(&block).copied(), |&own| {
            self.parents[own]
        })
    }

    pub fn headed_by(&self, block: Block) -> Option<usize> {
        self.around(block)
            .next()
            .filter(|&own| self.header(own) == block)
    }

    pub fn contains(&self, number: usize, block: Block) -> bool {
        self.around(block).any(|own| own == number)
    }

    /// Whether `value` is an instruction of that loop.
    pub fn defines(&self, number: usize, value: Value) -> bool {
        value
            .block()
            .is_some_and(|block| self.contains(number, block))
    }

    /// It and the loops inside it.
    pub fn within(&self, number: usize) -> impl Iterator<Item = usize> {
        (number..self.blocks.len()).take_while(move |&own| self.contains(number, self.header(own)))
    }

    pub fn dominates(&self, one: Block, other: Block) -> bool {
        unsafe { polyaccDominates(self.dominators, one, other) }
    }
}

impl Drop for Loops {
    fn drop(&mut self) {
        unsafe { polyaccDeleteDominators(self.dominators) }
    }
}
