//! Gives every register, literal and special register a place in the register file.
//!
//! Compilers emit a new register for nearly every value. Those that are born and die in one basic
//! block share rows, which keeps a warp's state in the host's cache and leaves little to poison.

use super::ir::{BlockId, Kernel};
use crate::isa::Special;
use crate::lanes::Slot;
use std::collections::BTreeMap;
use std::ops::Range;

pub struct Rows {
    pub count: u32,
    /// The rows that a thread might read before it writes them.
    pub long_lived: Range<u32>,
    /// By value and wideness.
    pub literals: BTreeMap<(u64, bool), Slot>,
    pub specials: BTreeMap<Special, Slot>,
    registers: Vec<Slot>,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unused,
    /// Written and then read in one block, last by the instruction with this index.
    Short(BlockId, usize),
    Long,
}

fn lives(kernel: &Kernel<'_>, order: &[BlockId]) -> Vec<Life> {
    let mut lives = vec![Life::Unused; kernel.registers.len()];
    for &block in order {
        for (index, instruction) in kernel.blocks[block].instructions.iter().enumerate() {
            let mut meet = |register: usize, is_overwritten: bool| {
                lives[register] = match lives[register] {
                    Life::Unused if is_overwritten => Life::Short(block, index),
                    Life::Short(home, _) if home == block => Life::Short(block, index),
                    _ => Life::Long,
                };
            };
            let (result, sources) = instruction.split_operands();
            for source in sources.iter().chain(&instruction.guard) {
                source.for_each_register(&mut |register| meet(register, false));
            }
            if let Some(result) = result {
                let always = instruction.guard.is_none();
                result.for_each_register(&mut |register| meet(register, always));
            }
        }
    }
    lives
}

impl Rows {
    pub fn assign(kernel: &Kernel<'_>, order: &[BlockId]) -> Self {
        let mut lives = lives(kernel, order);
        let mut rows = Self {
            count: Slot::RESERVED_ROWS,
            long_lived: 0..0,
            literals: BTreeMap::new(),
            specials: BTreeMap::new(),
            registers: vec![Slot::SINK; lives.len()],
        };
        let is_wide = |register: usize| kernel.registers[register].is_wide();
        for register in (0..lives.len()).filter(|&register| lives[register] == Life::Long) {
            rows.registers[register] = rows.new_slot(is_wide(register));
        }
        rows.long_lived = Slot::CARRY.row..rows.count;

        // Narrow slots, then wide ones.
        let mut free: [Vec<Slot>; 2] = Default::default();
        for &block in order {
            for (index, instruction) in kernel.blocks[block].instructions.iter().enumerate() {
                let operands = || instruction.operands.iter().chain(&instruction.guard);
                let mut take = |register: usize| {
                    if rows.registers[register] == Slot::SINK {
                        let wide = is_wide(register);
                        let reused = free[usize::from(wide)].pop();
                        rows.registers[register] = reused.unwrap_or_else(|| rows.new_slot(wide));
                    }
                };
                operands().for_each(|operand| operand.for_each_register(&mut take));
                let mut release = |register: usize| {
                    if lives[register] == Life::Short(block, index) {
                        lives[register] = Life::Unused;
                        free[usize::from(is_wide(register))].push(rows.registers[register]);
                    }
                };
                operands().for_each(|operand| operand.for_each_register(&mut release));
            }
        }
        rows
    }

    fn new_slot(&mut self, wide: bool) -> Slot {
        let row = self.count;
        self.count += 1 + u32::from(wide);
        Slot { row, wide }
    }

    pub fn register(&self, register: usize) -> Slot {
        self.registers[register]
    }

    pub fn literal(&mut self, bits: u64, wide: bool) -> Slot {
        let known = self.literals.get(&(bits, wide)).copied();
        let slot = known.unwrap_or_else(|| self.new_slot(wide));
        self.literals.insert((bits, wide), slot);
        slot
    }

    pub fn special(&mut self, special: Special) -> Slot {
        let known = self.specials.get(&special).copied();
        let slot = known.unwrap_or_else(|| self.new_slot(false));
        self.specials.insert(special, slot);
        slot
    }
}
