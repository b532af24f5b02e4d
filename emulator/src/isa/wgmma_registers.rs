//! Checks that a fence or a wait lies between a `wgmma` and other uses of its registers.
//!
//! Compilers put `mov`s of these registers anywhere, and leave it to ptxas to remove them. So a
//! `mov` is no use of its source: it hands the source's state on.

use super::decoder::action;
use super::{Action, Op};
use crate::fault::{Check, Checked};
use crate::lanes::first_lane;
use crate::load::ir::{Block, Instruction, Operand};
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Accumulator,
    Multiplicand,
}

#[derive(Clone, Copy, Default)]
struct Register {
    /// How many fences came before its last write.
    written: u64,
    /// Its part in the last `wgmma` that used it, and the number of that one's group.
    issued: Option<(Role, u64)>,
}

/// One warp's `wgmma`s.
#[derive(Default)]
pub struct WgmmaState {
    pub(super) committed: u64,
    completed: u64,
    fences: u64,
    fences_before_wait: u64,
    registers: Vec<Register>,
}

impl WgmmaState {
    pub(super) fn fence(&mut self) {
        self.fences += 1;
    }

    /// Gives the number of groups that are now complete.
    pub(super) fn wait(&mut self, in_flight: u64) -> u64 {
        self.completed = (self.completed).max(self.committed.saturating_sub(in_flight));
        self.fences_before_wait = self.fences;
        self.completed
    }

    fn register(&mut self, id: usize) -> &mut Register {
        if id >= self.registers.len() {
            self.registers.resize(id + 1, Register::default());
        }
        &mut self.registers[id]
    }

    fn in_flight(&mut self, id: usize) -> Option<Role> {
        let (role, group) = self.register(id).issued?;
        (group >= self.completed).then_some(role)
    }

    pub(super) fn issue(&mut self, registers: &[(usize, Role)]) -> Checked {
        for &(id, role) in registers {
            match role {
                Role::Multiplicand => self.read(id, 0)?,
                Role::Accumulator if self.in_flight(id) == Some(Role::Multiplicand) => {
                    self.write(id, 0, Register::default())?;
                }
                Role::Accumulator => {}
            }
            if self.register(id).written == self.fences {
                let detail = match self.fences {
                    0 => "no `wgmma.fence` comes before the first `wgmma`",
                    _ => "no `wgmma.fence` lies between a write of its registers and the `wgmma`",
                };
                return Err(Check::Undefined.fault(0, detail));
            }
            self.register(id).issued = Some((role, self.committed));
        }
        Ok(())
    }

    fn read(&mut self, id: usize, lane: usize) -> Checked {
        if self.in_flight(id) == Some(Role::Accumulator) {
            let detail = "an accumulator is read before the `wgmma.wait_group` for its `wgmma`";
            return Err(Check::Undefined.fault(lane, detail));
        }
        Ok(())
    }

    fn write(&mut self, id: usize, lane: usize, new: Register) -> Checked {
        let what = match self.in_flight(id) {
            Some(Role::Accumulator) => "an accumulator",
            Some(Role::Multiplicand) => "a register of `A`",
            None => {
                *self.register(id) = new;
                return Ok(());
            }
        };
        let detail = format!("{what} is written before the `wgmma.wait_group` for its `wgmma`");
        Err(Check::Undefined.fault(lane, detail))
    }

    fn apply(&mut self, usage: &Usage, lane: usize) -> Checked {
        let written_after = |written| Register {
            written,
            issued: None,
        };
        match *usage {
            Usage::Copy { to, from } => {
                let source = *self.register(from);
                if self.in_flight(from).is_none() {
                    return self.write(to, lane, source);
                }
                *self.register(to) = source;
                Ok(())
            }
            // LLVM sinks constants to their uses, past the fence.
            Usage::Constant(to) => self.write(to, lane, written_after(self.fences_before_wait)),
            Usage::Other {
                ref reads,
                ref writes,
            } => {
                reads.iter().try_for_each(|&id| self.read(id, lane))?;
                (writes.iter()).try_for_each(|&id| self.write(id, lane, written_after(self.fences)))
            }
        }
    }
}

/// The registers of a `wgmma.mma_async`, and none for other instructions.
pub(super) fn registers_of(instruction: &Instruction<'_>) -> Vec<(usize, Role)> {
    let mut registers = Vec::new();
    if instruction.mnemonic() == "wgmma" {
        let roles = [Role::Accumulator, Role::Multiplicand];
        for (operand, role) in instruction.operands.iter().zip(roles) {
            if let Operand::Vector(_) = operand {
                operand.for_each_register(&mut |id| registers.push((id, role)));
            }
        }
    }
    registers
}

enum Usage {
    Copy {
        to: usize,
        from: usize,
    },
    Constant(usize),
    Other {
        reads: Vec<usize>,
        writes: Vec<usize>,
    },
}

fn as_move(instruction: &Instruction<'_>) -> Option<Usage> {
    match (instruction.mnemonic(), &instruction.operands[..]) {
        ("mov", &[Operand::Register(to), Operand::Register(from)]) => {
            Some(Usage::Copy { to, from })
        }
        ("mov", &[Operand::Register(to), Operand::Literal(_)]) => Some(Usage::Constant(to)),
        _ => None,
    }
}

/// The registers of a kernel's `wgmma`s, and those that `mov`s connect with them.
pub struct WgmmaRegisters(HashSet<usize>);

impl WgmmaRegisters {
    pub fn find(blocks: &[Block<'_>]) -> Self {
        let (mut pending, mut copies) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for instruction in blocks.iter().flat_map(|block| &block.instructions) {
            pending.extend(registers_of(instruction).into_iter().map(|(id, _)| id));
            if let Some(Usage::Copy { to, from }) = as_move(instruction) {
                copies.entry(to).or_default().push(from);
                copies.entry(from).or_default().push(to);
            }
        }
        let mut found = HashSet::new();
        while let Some(id) = pending.pop() {
            found.insert(id);
            pending.extend(copies.remove(&id).unwrap_or_default());
        }
        Self(found)
    }

    fn usage(&self, instruction: &Instruction<'_>) -> Option<Usage> {
        let among = |operands: &[Operand]| {
            let mut ids = Vec::new();
            for operand in operands {
                operand.for_each_register(&mut |id| ids.extend(self.0.get(&id)));
            }
            ids
        };
        let (result, sources) = instruction.split_operands();
        let reads = among(sources);
        let writes = among(result.map_or(&[], std::slice::from_ref));
        (reads.len() + writes.len() > 0)
            .then(|| as_move(instruction).unwrap_or(Usage::Other { reads, writes }))
    }

    /// Adds the check to an instruction that uses any of the registers.
    pub(super) fn watch(&self, instruction: &Instruction<'_>, op: Op) -> Op {
        let Some(usage) = self.usage(instruction) else {
            return op;
        };
        let checked = |run: Action| {
            action(move |machine, active| {
                machine.wgmma.apply(&usage, first_lane(active))?;
                run(machine, active)
            })
        };
        match op {
            Op::Run(run) => Op::Run(checked(run)),
            Op::Poll(run) => Op::Poll(checked(run)),
            Op::Collective(members, run) => Op::Collective(members, checked(run)),
            other => other,
        }
    }
}
