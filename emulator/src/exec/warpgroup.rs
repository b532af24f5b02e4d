//! Gathers the four warps of a warpgroup at `wgmma` and `setmaxnreg`. That orders no memory.

use super::block::{Warp, WarpStop};
use crate::card::{WARPGROUP_WARPS, WARPGROUPS};
use crate::fault::Check;
use crate::isa::{Instruction, Op, WarpgroupOp};
use crate::lanes::WARP_SIZE;
use crate::load::RegisterBudget;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Warpgroup {
    /// How many of its warps wait at `pc`.
    arrived: usize,
    pc: usize,
    /// For each thread, if the kernel says.
    registers: Option<u32>,
}

#[derive(Default)]
pub struct Warpgroups {
    groups: [Warpgroup; WARPGROUPS],
    budget: RegisterBudget,
    /// What `setmaxnreg.dec` has freed, for each thread of one warpgroup.
    pool: i64,
}

fn members(group: usize) -> Range<usize> {
    group * WARPGROUP_WARPS..(group + 1) * WARPGROUP_WARPS
}

impl Warpgroups {
    pub fn start_block(&mut self, budget: RegisterBudget) {
        *self = Self {
            budget,
            ..Self::default()
        };
    }

    pub fn arrive(&mut self, warp: usize, pc: usize, code: &[Instruction]) -> Result<(), WarpStop> {
        let group = &mut self.groups[warp / WARPGROUP_WARPS];
        if group.arrived > 0 && group.pc != pc {
            let line = code[group.pc].line;
            let detail = format!("other warps of the warpgroup wait on line {line}");
            let fault = Check::Barrier.fault(0, detail);
            return Err(WarpStop { fault, warp, pc });
        }
        (group.arrived, group.pc) = (group.arrived + 1, pc);
        Ok(())
    }

    /// The warps and the instruction of a warpgroup that may go on.
    pub fn take_ready(
        &mut self,
        warps: &[Warp],
        code: &[Instruction],
    ) -> Result<Option<(Range<usize>, usize)>, WarpStop> {
        for index in 0..WARPGROUPS {
            let Warpgroup { arrived, pc, .. } = self.groups[index];
            if arrived < WARPGROUP_WARPS {
                continue;
            }
            let may_go = match code[pc].op {
                Op::Warpgroup(WarpgroupOp::SetRegisters { count, grows }) => {
                    self.set_registers(index, count, grows)
                }
                Op::Warpgroup(WarpgroupOp::Run { ref uniform, .. }) => {
                    let warps = &warps[members(index)];
                    let is_uniform = uniform.iter().all(|&slot| {
                        let first = warps[0].registers.get(slot, 0);
                        (warps.iter()).all(|warp| {
                            (0..WARP_SIZE).all(|lane| warp.registers.get(slot, lane) == first)
                        })
                    });
                    let detail = "the threads of the warpgroup give different matrix descriptors";
                    is_uniform.then_some(true).ok_or_else(|| detail.into())
                }
                _ => Ok(true),
            };
            if may_go.map_err(|detail| WarpStop {
                fault: Check::Undefined.fault(0, detail),
                warp: members(index).start,
                pc,
            })? {
                self.groups[index].arrived = 0;
                return Ok(Some((members(index), pc)));
            }
        }
        Ok(None)
    }

    /// False while the pool is too small.
    fn set_registers(&mut self, group: usize, count: u32, grows: bool) -> Result<bool, String> {
        let held = &mut self.groups[group].registers;
        if let Some(old) = held.or(self.budget.exact)
            && old != count
            && (count > old) != grows
        {
            let direction = if grows { "inc" } else { "dec" };
            return Err(format!(
                "`setmaxnreg.{direction}` from {old} registers to {count}"
            ));
        }
        if let Some(old) = held.or(self.budget.exact).or(self.budget.most) {
            let left = self.pool + i64::from(old) - i64::from(count);
            if grows && left < 0 {
                return Ok(false);
            }
            self.pool = left;
        }
        *held = Some(count);
        Ok(true)
    }

    /// Explains why a warpgroup waits when no thread can run.
    pub fn deadlock(&self, warps: &[Warp]) -> Option<WarpStop> {
        let mut groups = self.groups.iter().enumerate();
        let (index, group) = groups.find(|(_, group)| group.arrived > 0)?;
        let fault = if group.arrived == WARPGROUP_WARPS {
            let detail = format!(
                "`setmaxnreg.inc` needs more than the {} registers a thread that are free",
                self.pool
            );
            Check::Deadlock.fault(0, detail)
        } else {
            let detail = format!("only {} of the warpgroup's 4 warps reach it", group.arrived);
            Check::Barrier.fault(0, detail)
        };
        let is_there = |warp: &usize| warps.get(*warp).is_some_and(|w| w.paths.is_at(group.pc));
        Some(WarpStop {
            fault,
            warp: members(index).find(is_there)?,
            pc: group.pc,
        })
    }
}
