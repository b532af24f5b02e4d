//! Tensor-core instructions of one warp, chiefly `mma.sync`.
//!
//! A fragment is laid out in tiles of 8 rows. Lane `l` holds row `l / 4` of a tile, and the
//! `l % 4`-th quarter of that row. `B` is held transposed.

use super::decoder::{Decoded, Decoder, Problem, action};
use super::matrix_access::{load_matrices, store_matrices};
use super::{Machine, Op};
use crate::fault::{Check, Checked};
use crate::float::Format;
use crate::lanes::{ALL_LANES, Mask, Registers, Slot, WARP_SIZE, first_lane};
use crate::ptx::Type;
use crate::simd;

const N: usize = 8;

/// Large enough for any operand.
type Matrix = [[f64; 32]; 16];

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require("sync")?;
    d.require("aligned")?;
    let everyone = d.literal(ALL_LANES.into(), Type::B32);
    let run = match d.mnemonic {
        "mma" => {
            let product = Product::decode(d)?;
            action(move |machine, active| product.run(machine, active))
        }
        "ldmatrix" => load_matrices(d)?,
        _ => store_matrices(d)?,
    };
    Ok(Op::Collective(everyone, run))
}

pub fn require_whole_warp(active: Mask) -> Checked {
    let detail = "a matrix instruction needs all 32 lanes of the warp";
    if active == ALL_LANES {
        Ok(())
    } else {
        Err(Check::Barrier.fault(first_lane(active), detail))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Float(Format),
    Tf32,
    S8,
    U8,
    S32,
    SaturatedS32,
}

impl Element {
    fn named(name: &str) -> Option<Self> {
        Some(match (name, Type::from_name(name)) {
            (_, Some(Type::Float(format))) => Self::Float(format),
            ("tf32", _) => Self::Tf32,
            ("s8", _) => Self::S8,
            ("u8", _) => Self::U8,
            ("s32", _) => Self::S32,
            _ => return None,
        })
    }

    fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::S8 | Self::U8 => 8,
            Self::Tf32 | Self::S32 | Self::SaturatedS32 => 32,
        }
    }

    fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    /// Integer sums stay far below 2^53, so they are exact too.
    #[inline(always)]
    fn value(self, bits: u64) -> f64 {
        match self {
            Self::Float(format) => format.to_f64(bits),
            Self::Tf32 => Format::F32.to_f64(bits & !0x1FFF),
            Self::S8 => (bits as i8).into(),
            Self::U8 => (bits as u8).into(),
            Self::S32 | Self::SaturatedS32 => (bits as i32).into(),
        }
    }

    #[inline(always)]
    fn of_sum(self, sum: f64) -> u64 {
        match self {
            Self::Float(format) => format.nearest(sum),
            Self::SaturatedS32 => (sum as i32 as u32).into(),
            _ => (sum as i64 as u32).into(),
        }
    }
}

/// One operand, as its registers hold it.
struct Fragment {
    slots: Vec<Slot>,
    element: Element,
    /// How many neighbours in a row each lane holds.
    run_length: usize,
    /// How many tiles lie one below another before the next column of tiles starts.
    tile_rows: usize,
}

impl Fragment {
    fn decode(
        d: &mut Decoder<'_, '_>,
        element: Element,
        [rows, columns]: [usize; 2],
        run_length: usize,
        is_result: bool,
    ) -> Decoded<Self> {
        let ty = Type::Bits(element.bits().max(32) as u32);
        let count = rows * columns / WARP_SIZE / element.per_register();
        let slots = if is_result {
            d.results(ty, count)?
        } else {
            d.sources(ty, count)?
        };
        Ok(Self {
            slots,
            element,
            run_length,
            tile_rows: rows / 8,
        })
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
        let (mut matrix, packing) = (Matrix::default(), self.element.per_register());
        for index in 0..self.slots.len() * packing {
            let (slot, shift) = (
                self.slots[index / packing],
                index % packing * self.element.bits(),
            );
            for lane in 0..WARP_SIZE {
                let (row, column) = self.position(lane, index);
                matrix[row][column] = self.element.value(registers.get(slot, lane) >> shift);
            }
        }
        matrix
    }

    fn write(&self, registers: &mut Registers, matrix: &Matrix) {
        let packing = self.element.per_register();
        for (number, &slot) in self.slots.iter().enumerate() {
            for lane in 0..WARP_SIZE {
                let parts = (0..packing).map(|part| {
                    let (row, column) = self.position(lane, number * packing + part);
                    self.element.of_sum(matrix[row][column]) << (16 * part)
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
        use Element::{Float, S8, S32, Tf32, U8};
        use Format::{BF16, F16, F32, F64};
        let shape = d.modifier(|name| match name {
            "m8n8k4" => Some((8, 4)),
            "m16n8k4" => Some((16, 4)),
            "m16n8k8" => Some((16, 8)),
            "m16n8k16" => Some((16, 16)),
            "m16n8k32" => Some((16, 32)),
            _ => None,
        });
        let (m, k) = shape.ok_or(Problem::Unknown)?;
        let layouts = ["row", "col"];
        if layouts.map(|_| d.one_of(&layouts)) != layouts.map(Some) {
            return Err(Problem::Unknown);
        }
        d.flag("rn");
        let mut element = || d.modifier(Element::named).ok_or(Problem::Unknown);
        let [mut sum, a, b, addend] = [element()?, element()?, element()?, element()?];
        let target = match (sum, a, b, m, k) {
            _ if addend != sum => return Err(Problem::Unknown),
            (Float(F64), Float(F64), Float(F64), 8, _) => 80,
            (Float(F64), Float(F64), Float(F64), _, ..=16) => 90,
            (Float(F16 | F32), Float(F16), Float(F16), 16, 8) => 75,
            (Float(F16 | F32), Float(F16), Float(F16), 16, 16)
            | (Float(F32), Float(BF16), Float(BF16), 16, 8 | 16)
            | (Float(F32), Tf32, Tf32, 16, 4 | 8)
            | (S32, S8 | U8, S8 | U8, 16, 16 | 32) => 80,
            _ => return Err(Problem::Unknown),
        };
        if sum == S32 && d.flag("satfinite") {
            sum = Element::SaturatedS32;
        }
        d.require_target(target)?;
        d.flops = (2 * m * N * k / WARP_SIZE) as u32;
        let run_length = a.per_register();
        Ok(Self {
            m,
            k,
            result: Fragment::decode(d, sum, [m, N], 2, true)?,
            a: Fragment::decode(d, a, [m, k], run_length, false)?,
            b: Fragment::decode(d, b, [N, k], run_length, false)?,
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
