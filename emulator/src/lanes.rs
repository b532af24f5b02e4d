//! A warp's lanes and its register file.
//!
//! The file is made of rows of one 32-bit word per lane, so that an instruction is a short loop
//! that the host's compiler vectorises. A 64-bit register takes two rows, low words first. Bits
//! above a narrow register's width mean nothing: whoever reads it drops them.

use crate::float::Format;
use crate::ptx::Type;

pub const WARP_SIZE: usize = 32;

/// One bit per lane.
pub type Mask = u32;
pub const ALL_LANES: Mask = !0;

pub type Row = [u32; WARP_SIZE];

/// What fresh memory and registers hold: a NaN in every float format, and a huge integer.
pub const POISON: u32 = 0x7FFB_7FFB;

/// The lanes of a mask, lowest first.
#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP_SIZE
}

// The next four are plain loops because the iterator and array versions are not always inlined,
// and then are not vectorised.

#[inline(always)]
pub fn mask_where(mut holds: impl FnMut(usize) -> bool) -> Mask {
    let flags = per_lane(|lane| u8::from(holds(lane)));
    let mut mask = 0;
    for (index, &bytes) in flags.as_chunks().0.iter().enumerate() {
        // The product gathers the low bits of eight bytes in its top byte.
        let bits = u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        mask |= (bits as Mask) << (8 * index);
    }
    mask
}

#[inline(always)]
pub fn per_lane<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> [T; WARP_SIZE] {
    let mut values = [T::default(); WARP_SIZE];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The bits that are set in any lane's value.
#[inline(always)]
pub fn union(mut value: impl FnMut(usize) -> u64) -> u64 {
    let mut bits = 0;
    for lane in 0..WARP_SIZE {
        bits |= value(lane);
    }
    bits
}

#[inline(always)]
pub fn for_each_lane(mask: Mask, mut visit: impl FnMut(usize)) {
    if mask == ALL_LANES {
        for lane in 0..WARP_SIZE {
            visit(lane);
        }
    } else {
        for lane in lanes(mask) {
            visit(lane);
        }
    }
}

/// Where an operand is in the register file. Literals and special registers have slots too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub row: u32,
    pub wide: bool,
}

impl Slot {
    /// Takes results that nobody reads.
    pub const SINK: Self = Self { row: 0, wide: true };
    /// The carry flag of extended-precision arithmetic.
    pub const CARRY: Self = Self {
        row: 2,
        wide: false,
    };
    pub const RESERVED_ROWS: u32 = 3;
}

/// A predicate operand, `p` or `!p`.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub slot: Slot,
    pub negated: bool,
}

/// A host type that a register can hold.
pub trait Lane: Copy {
    const TYPE: Type;
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

macro_rules! lane {
    ($host:ty, $ptx:expr, $from:expr, $to:expr) => {
        impl Lane for $host {
            const TYPE: Type = $ptx;
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn to_bits(self) -> u64 {
                $to(self)
            }
        }
    };
}

lane!(bool, Type::Predicate, |bits| bits & 1 != 0, u64::from);
lane!(u32, Type::Unsigned(32), |bits| bits as u32, u64::from);
lane!(i32, Type::Signed(32), |bits| bits as i32, |x| x as u64);
lane!(u64, Type::Unsigned(64), |bits| bits, |x| x);
lane!(i64, Type::Signed(64), |bits| bits as i64, |x| x as u64);
lane!(f64, Type::Float(Format::F64), f64::from_bits, f64::to_bits);
lane!(
    f32,
    Type::Float(Format::F32),
    |bits| f32::from_bits(bits as u32),
    |x: f32| u64::from(x.to_bits())
);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct AlignedRow(Row);

#[derive(Default)]
pub struct Registers {
    rows: Vec<AlignedRow>,
}

impl Registers {
    /// Makes room for `rows` rows, of unspecified contents.
    pub fn reserve(&mut self, rows: u32) {
        if self.rows.len() < rows as usize {
            self.rows
                .resize(rows as usize, AlignedRow([POISON; WARP_SIZE]));
        }
    }

    pub fn poison(&mut self, rows: std::ops::Range<u32>) {
        self.rows[rows.start as usize..rows.end as usize].fill(AlignedRow([POISON; WARP_SIZE]));
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &Row {
        &self.rows[row as usize].0
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: u32) -> &mut Row {
        &mut self.rows[row as usize].0
    }

    #[inline(always)]
    pub fn set_row(&mut self, row: u32, active: Mask, values: &Row) {
        let row = &mut self.rows[row as usize].0;
        if active == ALL_LANES {
            *row = *values;
            return;
        }
        for lane in 0..WARP_SIZE {
            let taken = 0u32.wrapping_sub(active >> lane & 1);
            row[lane] = values[lane] & taken | row[lane] & !taken;
        }
    }

    /// Reads the lanes of `slot`, which must be at least as wide as `T`.
    #[inline(always)]
    pub fn view<T: Lane>(&self, slot: Slot) -> impl Fn(usize) -> T + '_ {
        let low = self.row(slot.row);
        let high = self.row(slot.row + u32::from(T::TYPE.is_wide()));
        #[inline(always)]
        move |lane| T::from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32)
    }

    /// One lane, extended with zeros.
    #[inline(always)]
    pub fn get(&self, slot: Slot, lane: usize) -> u64 {
        let high = if slot.wide {
            self.row(slot.row + 1)[lane]
        } else {
            0
        };
        u64::from(self.row(slot.row)[lane]) | u64::from(high) << 32
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, lane: usize, value: u64) {
        self.rows[slot.row as usize].0[lane] = value as u32;
        if slot.wide {
            self.rows[slot.row as usize + 1].0[lane] = (value >> 32) as u32;
        }
    }

    /// Gives every active lane the same value.
    #[inline(always)]
    pub fn broadcast(&mut self, slot: Slot, active: Mask, value: u64) {
        self.set_row(slot.row, active, &[value as u32; WARP_SIZE]);
        if slot.wide {
            self.set_row(slot.row + 1, active, &[(value >> 32) as u32; WARP_SIZE]);
        }
    }

    /// The lanes in which `condition` holds.
    #[inline(always)]
    pub fn test(&self, condition: Condition) -> Mask {
        let row = self.row(condition.slot.row);
        let set = mask_where(|lane| row[lane] & 1 != 0);
        if condition.negated { !set } else { set }
    }
}
