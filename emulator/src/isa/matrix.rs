//! Tensor-core instructions: `mma.sync` and `ldmatrix`.
//!
//! A fragment is laid out in tiles of 8 rows. Lane `l` holds row `l / 4` of a tile, and the
//! `l % 4`-th quarter of that row. `B` is held transposed.

use super::access::Reference;
use super::decoder::{Decoded, Decoder, Problem, action};
use super::{Machine, Op};
use crate::fault::{Check, Checked};
use crate::float::Format;
use crate::lanes::{ALL_LANES, Mask, Registers, Slot, WARP_SIZE, first_lane};
use crate::memory::{Access, Places, Space};
use crate::ptx::Type;
use crate::simd;

const N: usize = 8;

/// Large enough for any operand.
type Matrix = [[f64; 16]; 16];

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require("sync")?;
    d.require("aligned")?;
    let everyone = d.literal(ALL_LANES.into(), Type::B32);
    let run = match d.mnemonic {
        "mma" => {
            let product = Product::decode(d)?;
            action(move |machine, active| product.run(machine, active))
        }
        _ => load_matrices(d)?,
    };
    Ok(Op::Collective(everyone, run))
}

fn require_whole_warp(active: Mask) -> Checked {
    let detail = "a matrix instruction needs all 32 lanes of the warp";
    if active == ALL_LANES {
        Ok(())
    } else {
        Err(Check::Barrier.fault(first_lane(active), detail))
    }
}

/// One operand, as its registers hold it.
struct Fragment {
    slots: Vec<Slot>,
    format: Format,
    /// How many neighbours in a row each lane holds.
    run_length: usize,
    /// How many tiles lie one below another before the next column of tiles starts.
    tile_rows: usize,
}

impl Fragment {
    fn decode(
        d: &mut Decoder<'_, '_>,
        format: Format,
        [rows, columns]: [usize; 2],
        run_length: usize,
        is_result: bool,
    ) -> Decoded<Self> {
        let ty = if format.bits() == 16 {
            Type::Packed(format)
        } else {
            Type::Float(format)
        };
        let count = rows * columns / WARP_SIZE * format.bits() as usize / ty.bits() as usize;
        let slots = if is_result {
            d.results(ty, count)?
        } else {
            d.sources(ty, count)?
        };
        Ok(Self {
            slots,
            format,
            run_length,
            tile_rows: rows / 8,
        })
    }

    fn elements_per_slot(&self) -> usize {
        if self.format.bits() == 16 { 2 } else { 1 }
    }

    /// The row and column of a lane's `index`-th element.
    #[inline(always)]
    fn position(&self, lane: usize, index: usize) -> (usize, usize) {
        let (tile, in_run) = (index / self.run_length, index % self.run_length);
        let quarter = tile / self.tile_rows * 4 + lane % 4;
        (
            tile % self.tile_rows * 8 + lane / 4,
            quarter * self.run_length + in_run,
        )
    }

    fn read(&self, registers: &Registers) -> Matrix {
        let (mut matrix, packing) = (Matrix::default(), self.elements_per_slot());
        for index in 0..self.slots.len() * packing {
            let (slot, shift) = (self.slots[index / packing], index % packing * 16);
            for lane in 0..WARP_SIZE {
                let (row, column) = self.position(lane, index);
                matrix[row][column] = self.format.to_f64(registers.get(slot, lane) >> shift);
            }
        }
        matrix
    }

    fn write(&self, registers: &mut Registers, matrix: &Matrix) {
        let packing = self.elements_per_slot();
        for (number, &slot) in self.slots.iter().enumerate() {
            for lane in 0..WARP_SIZE {
                let parts = (0..packing).map(|part| {
                    let (row, column) = self.position(lane, number * packing + part);
                    self.format.nearest(matrix[row][column]) << (16 * part)
                });
                registers.set(slot, lane, parts.sum());
            }
        }
    }
}

/// `result = a * b + c`
struct Product {
    m: usize,
    k: usize,
    result: Fragment,
    a: Fragment,
    b: Fragment,
    c: Fragment,
}

impl Product {
    fn decode(d: &mut Decoder<'_, '_>) -> Decoded<Self> {
        use Format::{BF16, F16, F32, F64};
        let shape = d.modifier(|name| match name {
            "m8n8k4" => Some((8, 4)),
            "m16n8k4" => Some((16, 4)),
            "m16n8k8" => Some((16, 8)),
            "m16n8k16" => Some((16, 16)),
            _ => None,
        });
        let (m, k) = shape.ok_or(Problem::Unknown)?;
        let layouts = ["row", "col"];
        if layouts.map(|_| d.one_of(&layouts)) != layouts.map(Some) {
            return Err(Problem::Unknown);
        }
        d.flag("rn");
        let (target, input, sum) =
            match ([d.ty()?, d.ty()?, d.ty()?, d.ty()?].map(Type::format), m, k) {
                ([Some(F64), Some(F64), Some(F64), Some(F64)], ..) => {
                    (if m == 8 { 80 } else { 90 }, F64, F64)
                }
                ([Some(F32), Some(BF16), Some(BF16), Some(F32)], 16, 8..) => (80, BF16, F32),
                ([Some(sum @ (F16 | F32)), Some(F16), Some(F16), addend], 16, 8..)
                    if addend == Some(sum) =>
                {
                    (if k == 8 { 75 } else { 80 }, F16, sum)
                }
                _ => return Err(Problem::Unknown),
            };
        d.require_target(target)?;
        d.flops = (2 * m * N * k / WARP_SIZE) as u32;
        let run_length = if input == F64 { 1 } else { 2 };
        Ok(Self {
            m,
            k,
            result: Fragment::decode(d, sum, [m, N], 2, true)?,
            a: Fragment::decode(d, input, [m, k], run_length, false)?,
            b: Fragment::decode(d, input, [N, k], run_length, false)?,
            c: Fragment::decode(d, sum, [m, N], 2, false)?,
        })
    }

    /// Sums in double precision with fused multiply-adds, in the order of `k`.
    fn run(&self, machine: &mut Machine<'_>, active: Mask) -> Checked {
        require_whole_warp(active)?;
        let [a, b, mut sums] = [&self.a, &self.b, &self.c].map(|part| part.read(machine.registers));
        simd::widest(
            #[inline(always)]
            || {
                for (a, sums) in a.iter().zip(&mut sums).take(self.m) {
                    for step in 0..self.k {
                        for column in 0..N {
                            sums[column] = a[step].mul_add(b[column][step], sums[column]);
                        }
                    }
                }
            },
        );
        self.result.write(machine.registers, &sums);
        machine.port.counters.mma_flops += (2 * self.m * N * self.k) as u64;
        Ok(())
    }
}

/// Each group of 8 lanes gives the addresses of the 16-byte rows of one matrix.
fn load_matrices(d: &mut Decoder<'_, '_>) -> Decoded<super::Action> {
    d.require("m8n8")?;
    d.require("b16")?;
    let count = match d.one_of(&["x1", "x2", "x4"]).ok_or(Problem::Unknown)? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    let (is_transposed, space) = (d.flag("trans"), d.space());
    if !matches!(space, Space::Shared | Space::Generic) {
        return Err(Problem::Unknown);
    }
    let slots = d.results(Type::B32, count)?;
    let from = Reference::decode(d, space, Access::Read, 16)?;
    Ok(action(move |machine, active| {
        require_whole_warp(active)?;
        let rows = ALL_LANES >> (WARP_SIZE - 8 * count);
        // A row goes to other lanes than the one that names it, so for the race check a neighbour
        // reads it too.
        let named = from.addresses(machine.registers);
        let swapped = std::array::from_fn(|lane| named[lane ^ 1]);
        let by_neighbours = from.request(&swapped, rows);
        from.with_places(machine, rows, |registers, places| {
            for (matrix, slot) in slots.iter().enumerate() {
                let element = |row: usize, column: usize| {
                    let (row, column) = if is_transposed {
                        (column, row)
                    } else {
                        (row, column)
                    };
                    places.of(8 * matrix + row).read(column, 2) as u32 & 0xFFFF
                };
                *registers.row_mut(slot.row) = std::array::from_fn(|lane| {
                    let (row, column) = (lane / 4, lane % 4 * 2);
                    element(row, column) | element(row, column + 1) << 16
                });
            }
        })?;
        machine
            .port
            .resolve_uncounted(by_neighbours, &mut Places::new())
    }))
}
