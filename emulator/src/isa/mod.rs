//! What instructions mean: each is decoded once, into a closure or a transfer of control.
//!
//! [`fast`] has vectorised versions of the common spellings. The other modules give the meaning of
//! every form, a lane at a time.

mod access;
mod async_copy;
mod bits;
mod bulk_copy;
mod compare;
mod control;
mod convert;
mod decoder;
mod fast;
mod floating;
mod integer;
mod matrix;
mod matrix_access;
mod mbarrier;
mod moves;
mod print;
mod special;
mod warp;
mod wgmma;
mod wgmma_registers;

pub use async_copy::{AsyncCopies, land_all_copies};
pub use bulk_copy::BulkGroups;
pub use control::Barrier;
pub use mbarrier::{Mbarriers, Polled};
pub use special::{Position, Special};
pub use wgmma::WarpgroupOp;
pub use wgmma_registers::{WgmmaRegisters, WgmmaState};

use crate::fault::Checked;
use crate::lanes::{Condition, Mask, Registers, Slot};
use crate::load::{Rows, ir};
use crate::memory::Port;
use crate::ptx;
use decoder::{Decoded, Decoder, Problem};

/// What an instruction acts on.
pub struct Machine<'m> {
    pub registers: &'m mut Registers,
    pub port: Port<'m>,
    pub copies: &'m mut AsyncCopies,
    pub bulk_groups: &'m mut BulkGroups,
    pub wgmma: &'m mut WgmmaState,
    pub mbarriers: &'m mut Mbarriers,
    /// The warp's clock, in instructions.
    pub clock: u64,
}

/// Runs an instruction for the lanes in a mask, which is never empty.
pub type Action<T = ()> = Box<dyn Fn(&mut Machine<'_>, Mask) -> Checked<T> + Send + Sync>;

pub enum Op {
    Run(Action),
    /// May be what a loop waits on, so other threads must get a turn now and then.
    Poll(Action),
    /// Waits for all the live lanes that the slot's mask names.
    Collective(Slot, Action),
    /// `bar.warp.sync`: a collective that lanes may reach at different instructions.
    WarpBarrier(Slot),
    Barrier(Barrier),
    /// A wait on an mbarrier, which fails only when the lanes have waited for long.
    Wait(Action<Polled>),
    Warpgroup(WarpgroupOp),
    Branch(usize),
    /// `brx.idx`
    Switch(Slot, Box<[usize]>),
    /// A branch that the layout added. It is not counted.
    Jump(usize),
    Exit,
}

pub struct Instruction {
    pub op: Op,
    pub guard: Option<Condition>,
    /// For each active lane.
    pub flops: u32,
    pub line: u32,
}

impl Instruction {
    pub fn synthetic(op: Op) -> Self {
        Self {
            op,
            guard: None,
            flops: 0,
            line: 0,
        }
    }
}

/// What the instructions of one kernel are decoded against.
pub struct Context<'k> {
    pub rows: &'k mut Rows,
    pub register_types: &'k [ptx::Type],
    pub block_starts: &'k [usize],
    pub dynamic_shared: u64,
    /// `NN` of the module's `sm_NN`.
    pub target: u32,
    pub exact_target: bool,
    pub wgmma_registers: WgmmaRegisters,
    pub is_serial: bool,
    pub is_asynchronous: bool,
}

pub fn decode(
    source: &ir::Instruction<'_>,
    context: &mut Context<'_>,
) -> Result<Instruction, ptx::Error> {
    let decoded = Decoder::run(source, context, fast::decode)
        .or_else(|_| Decoder::run(source, context, decode_any));
    let watched = |decoded: Instruction| Instruction {
        op: context.wgmma_registers.watch(source, decoded.op),
        ..decoded
    };
    decoded.map(watched).map_err(|problem| {
        let opcode = source.opcode;
        let message = match problem {
            Problem::Unknown => format!("unknown instruction `{opcode}`"),
            Problem::Operands => format!("the operands of `{opcode}` do not fit it"),
            Problem::NeedsTarget(target) => format!("`{opcode}` needs sm_{target} or later"),
            Problem::NeedsSm90a => format!("`{opcode}` needs `.target sm_90a`"),
        };
        ptx::Error::new(source.line, message)
    })
}

fn decode_any(d: &mut Decoder<'_, '_>) -> Decoded {
    match d.mnemonic {
        "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" if !d.is_float() => {
            integer::decode(d)
        }
        "addc" | "subc" | "madc" | "mul24" | "mad24" | "rem" | "sad" | "dp4a" => integer::decode(d),
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" | "rsqrt" | "sin"
        | "cos" | "tanh" | "ex2" | "lg2" | "abs" | "neg" | "min" | "max" | "copysign" => {
            floating::decode(d)
        }
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "popc" | "clz"
        | "bfind" | "brev" | "bfe" | "bfi" | "bmsk" | "szext" | "prmt" => bits::decode(d),
        "setp" | "set" | "selp" | "testp" => compare::decode(d),
        "cvt" => convert::decode(d),
        "mov" | "cvta" | "isspacep" => moves::decode(d),
        "ld" | "ldu" | "st" | "atom" | "red" | "membar" | "fence" | "prefetch" => access::decode(d),
        "cp" => async_copy::decode(d),
        "shfl" | "vote" | "match" | "redux" | "activemask" | "elect" => warp::decode(d),
        "mma" | "ldmatrix" | "stmatrix" => matrix::decode(d),
        "wgmma" | "setmaxnreg" => wgmma::decode(d),
        "mbarrier" => mbarrier::decode(d),
        "vprintf" => print::decode(d),
        _ => control::decode(d),
    }
}
