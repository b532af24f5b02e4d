//! `wgmma`: products by a warpgroup, of which each warp makes 16 rows. Also `setmaxnreg`.
//!
//! A product is made when it is issued. The checks on its registers and on shared memory fail any
//! kernel that could tell that from a later time.

use super::decoder::{Decoded, Decoder, Problem, action};
use super::wgmma_registers::{Role, registers_of};
use super::{Action, Machine, Op};
use crate::card::WARPGROUP_WARPS;
use crate::fault::{Check, Checked};
use crate::float::Format;
use crate::lanes::{ALL_LANES, Condition, Slot, WARP_SIZE, per_lane};
use crate::load::ir::Operand;
use crate::memory::{Access, CHUNK_BYTES, Group};
use crate::ptx::Type;
use crate::simd;

const K: usize = 16;
const WARP_ROWS: usize = 16;

/// Eight rows of `A`, or eight columns of `B`, for each step of K.
type Strip = [[f64; 8]; K];

/// What all four warps of a warpgroup must come to.
pub enum WarpgroupOp {
    /// Runs for each warp in turn. The slots must hold the same in every thread.
    Run {
        run: Action,
        uniform: Vec<Slot>,
    },
    SetRegisters {
        count: u32,
        grows: bool,
    },
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require_sm_90a()?;
    d.require("sync")?;
    d.require("aligned")?;
    if d.mnemonic == "setmaxnreg" {
        d.require("u32")?;
        let grows = d.one_of(&["inc", "dec"]).ok_or(Problem::Unknown)? == "inc";
        return match d.constant()? {
            count @ 24..=256 if count % 8 == 0 => Ok(Op::Warpgroup(WarpgroupOp::SetRegisters {
                count: count as u32,
                grows,
            })),
            _ => Err(Problem::Operands),
        };
    }
    d.context.is_asynchronous = true;
    let mut uniform = Vec::new();
    let run = match d.one_of(&["fence", "commit_group", "wait_group", "mma_async"]) {
        Some("fence") => action(|machine, _| {
            machine.wgmma.fence();
            Ok(())
        }),
        Some("commit_group") => action(|machine, _| {
            machine.wgmma.committed += 1;
            Ok(())
        }),
        Some("wait_group") => {
            let in_flight = d.constant()?;
            action(move |machine, active| {
                let (warp, groups) = (machine.port.warp, machine.wgmma.wait(in_flight));
                let clocks = &mut machine.port.order.clocks;
                clocks.complete(warp, active, warp / WARPGROUP_WARPS, groups);
                Ok(())
            })
        }
        Some(_) => {
            let product = Product::decode(d)?;
            uniform.push(product.b.descriptor);
            if let Left::Shared(a) = product.a {
                uniform.push(a.descriptor);
            }
            action(move |machine, _| product.run(machine))
        }
        None => return Err(Problem::Unknown),
    };
    Ok(Op::Warpgroup(WarpgroupOp::Run { run, uniform }))
}

#[derive(Clone, Copy)]
struct SharedOperand {
    descriptor: Slot,
    /// Neighbours in memory are along M or N, not along K.
    is_transposed: bool,
}

impl SharedOperand {
    /// Reads strips from number `first` on. Each is two core matrices, of 8 chunks each.
    fn read(
        self,
        machine: &mut Machine<'_>,
        format: Format,
        first: usize,
        strips: &mut [Strip],
    ) -> Checked {
        let descriptor = machine.registers.get(self.descriptor, 0);
        let [start, leading, stride] =
            [0, 16, 32].map(|bit| (descriptor >> bit & 0x3FFF) as usize * CHUNK_BYTES);
        let swizzle = [CHUNK_BYTES, 128, 64, 32][(descriptor >> 62) as usize];
        let is_swizzled = swizzle > CHUNK_BYTES;
        if is_swizzled && descriptor >> 49 & 7 != 0 {
            let detail = "a matrix descriptor with a base offset";
            return Err(Check::Unsupported.fault(0, detail));
        }
        let group = Group {
            queue: machine.port.warp / WARPGROUP_WARPS,
            number: machine.wgmma.committed,
        };
        let port = &mut machine.port;
        let tile = port.shared_tile("`wgmma`", ALL_LANES, (Access::Read, group), start, swizzle)?;
        let across = swizzle / CHUNK_BYTES;
        for (strip, index) in strips.iter_mut().zip(first..) {
            for (half, row) in (0..K).map(|at| (at / 8, at % 8)) {
                let core_matrix = match (is_swizzled, self.is_transposed) {
                    (false, _) => index * stride + half * leading,
                    (true, false) => index * stride + half * CHUNK_BYTES,
                    (true, true) => {
                        index / across * leading + index % across * CHUNK_BYTES + half * stride
                    }
                };
                let chunk = port.chunk(&tile, start + core_matrix + row * swizzle)?;
                for at in 0..8 {
                    let value = format.to_f64(chunk.read(at, 2));
                    match self.is_transposed {
                        true => strip[8 * half + row][at] = value,
                        false => strip[8 * half + at][row] = value,
                    }
                }
            }
        }
        Ok(())
    }
}

enum Left {
    Shared(SharedOperand),
    Registers(Vec<Slot>),
}

/// `sums = sign * a * b + sums`
struct Product {
    format: Format,
    sums: Vec<Slot>,
    a: Left,
    b: SharedOperand,
    /// Where it is false, the old sums count as zeros.
    accumulates: Condition,
    sign: f64,
    registers: Vec<(usize, Role)>,
}

impl Product {
    fn decode(d: &mut Decoder<'_, '_>) -> Decoded<Self> {
        use Format::{BF16, F16, F32};
        let n = d.modifier(|name| name.strip_prefix("m64n")?.strip_suffix("k16")?.parse().ok());
        let n: usize =
            (n.filter(|n| (8..=256).contains(n) && n % 8 == 0)).ok_or(Problem::Unknown)?;
        let format = match [d.ty()?, d.ty()?, d.ty()?] {
            [
                Type::Float(F32),
                Type::Float(a @ (F16 | BF16)),
                Type::Float(b),
            ] if a == b => a,
            _ => return Err(Problem::Unknown),
        };
        d.flops = (2 * WARP_ROWS * n * K / WARP_SIZE) as u32;
        let sums = d.results(Type::B32, n / 2)?;
        let shared = |d: &mut Decoder<'_, '_>| {
            d.source(Type::B64).map(|descriptor| SharedOperand {
                descriptor,
                is_transposed: false,
            })
        };
        let mut a = match d.remaining_operands() {
            [Operand::Vector(_), ..] => Left::Registers(d.sources(Type::B32, 4)?),
            _ => Left::Shared(shared(d)?),
        };
        let (mut b, accumulates) = (shared(d)?, d.condition()?);
        let sign = match [d.constant()? as i64, d.constant()? as i64] {
            [a @ (1 | -1), b @ (1 | -1)] => (a * b) as f64,
            _ => return Err(Problem::Operands),
        };
        let mut is_transposed = || match d.constant()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(Problem::Operands),
        };
        if let Left::Shared(a) = &mut a {
            a.is_transposed = is_transposed()?;
        }
        b.is_transposed = is_transposed()?;
        Ok(Self {
            format,
            sums,
            a,
            b,
            accumulates,
            sign,
            registers: registers_of(d.source),
        })
    }

    fn run(&self, machine: &mut Machine<'_>) -> Checked {
        machine.wgmma.issue(&self.registers)?;
        let rank = machine.port.warp % WARPGROUP_WARPS;
        let mut a = [Strip::default(); 2];
        let mut b = vec![Strip::default(); self.sums.len() / 4];
        // A core matrix is one pass, and the four warps share those of `B`.
        let mut passes = if rank == 0 { 2 * b.len() as u64 } else { 0 };
        match &self.a {
            Left::Shared(operand) => {
                operand.read(machine, self.format, 2 * rank, &mut a)?;
                passes += 4;
            }
            Left::Registers(slots) => {
                for (index, slot) in slots.iter().enumerate() {
                    for (lane, &pair) in machine.registers.row(slot.row).iter().enumerate() {
                        for part in 0..2 {
                            a[index % 2][index / 2 * 8 + lane % 4 * 2 + part][lane / 4] =
                                self.format.to_f64((pair >> (16 * part)).into());
                        }
                    }
                }
            }
        }
        self.b.read(machine, self.format, 0, &mut b)?;

        let registers = &mut *machine.registers;
        let accumulates = registers.test(self.accumulates);
        // Each pair of registers holds an 8 x 8 tile, as for `mma`.
        for (index, pair) in self.sums.chunks(2).enumerate() {
            let tile = multiply(&a[index % 2], &b[index / 2]);
            for (part, slot) in pair.iter().enumerate() {
                let row = registers.row_mut(slot.row);
                *row = per_lane(|lane| {
                    let old = if accumulates >> lane & 1 != 0 {
                        row[lane]
                    } else {
                        0
                    };
                    let product = self.sign * tile[lane / 4][lane % 4 * 2 + part];
                    Format::F32.nearest(product + f64::from(f32::from_bits(old))) as u32
                });
            }
        }
        let counters = &mut *machine.port.counters;
        counters.mma_flops += (2 * WARP_ROWS * 8 * b.len() * K) as u64;
        counters.shared_requests += passes;
        counters.shared_wavefronts += passes;
        Ok(())
    }
}

/// Products of 16-bit floats are exact in double precision.
fn multiply(a: &Strip, b: &Strip) -> [[f64; 8]; 8] {
    simd::widest(
        #[inline(always)]
        || {
            let mut tile = [[0.0; 8]; 8];
            for (row, sums) in tile.iter_mut().enumerate() {
                for (a, b) in a.iter().zip(b) {
                    for column in 0..8 {
                        sums[column] += a[row] * b[column];
                    }
                }
            }
            tile
        },
    )
}
