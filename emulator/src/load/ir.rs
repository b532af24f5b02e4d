//! A kernel as one control-flow graph, with no names and no calls.

use crate::isa::Special;
use crate::memory::{Segment, Space};
use crate::ptx::{Literal, Type};

pub type BlockId = usize;

pub struct Kernel<'s> {
    /// The first is the entry.
    pub blocks: Vec<Block<'s>>,
    /// The type of each register.
    pub registers: Vec<Type>,
    pub parameters: Segment,
    pub shared: Segment,
    pub local: Segment,
    /// The address of dynamic shared memory.
    pub dynamic_shared: u64,
}

#[derive(Default)]
pub struct Block<'s> {
    /// Only the last may have targets.
    pub instructions: Vec<Instruction<'s>>,
    /// Where the lanes go that neither branch nor exit.
    pub next: Option<BlockId>,
}

impl Block<'_> {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> {
        let targets = self
            .instructions
            .last()
            .into_iter()
            .flat_map(|last| &last.targets);
        targets.chain(&self.next).copied()
    }

    pub fn successors_mut(&mut self) -> impl Iterator<Item = &mut BlockId> {
        let targets = self
            .instructions
            .last_mut()
            .into_iter()
            .flat_map(|last| &mut last.targets);
        targets.chain(&mut self.next)
    }
}

pub struct Instruction<'s> {
    pub line: u32,
    pub guard: Option<Operand>,
    pub opcode: &'s str,
    pub operands: Vec<Operand>,
    pub targets: Vec<BlockId>,
    /// What `.param` means here: the kernel's parameters, or the arguments of an inlined call.
    pub parameter_space: Space,
}

impl Instruction<'_> {
    /// The opcode without its modifiers.
    pub fn mnemonic(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// The operand that the instruction writes, if any, and those that it reads.
    pub fn split_operands(&self) -> (Option<&Operand>, &[Operand]) {
        let has_result = match self.mnemonic() {
            "bar" | "barrier" => self.opcode.contains(".red"),
            // The accumulators of a `wgmma` are read too.
            "brx" | "nanosleep" | "cp" | "wgmma" => false,
            _ => !matches!(self.operands.first(), Some(Operand::Address(..))),
        };
        match self.operands.split_first() {
            Some((result, sources)) if has_result => (Some(result), sources),
            _ => (None, &self.operands),
        }
    }
}

#[derive(Clone)]
pub enum Operand {
    Register(usize),
    Not(usize),
    Special(Special),
    Literal(Literal),
    /// The address of a variable in its own space.
    Variable(Space, u64),
    /// An offset into dynamic shared memory, which is placed after all else.
    DynamicShared(u64),
    /// `[base + offset]`
    Address(Box<Operand>, i64),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `a|p`
    Pair(Box<[Operand; 2]>),
    /// `_`
    Sink,
}

impl Operand {
    pub fn for_each_register(&self, visit: &mut impl FnMut(usize)) {
        let parts = match self {
            Self::Register(register) | Self::Not(register) => return visit(*register),
            Self::Address(base, _) => std::slice::from_ref(&**base),
            Self::Vector(parts) => parts,
            Self::Pair(parts) => &parts[..],
            _ => return,
        };
        parts.iter().for_each(|part| part.for_each_register(visit));
    }
}
