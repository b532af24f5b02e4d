//! Branches, barriers and traps.

use super::Op;
use super::decoder::{Decoded, Decoder, Problem, action};
use crate::fault::Check;
use crate::lanes::{Condition, Slot, first_lane};
use crate::ptx::Type;

#[derive(Clone, Copy)]
pub struct Barrier {
    pub id: Slot,
    /// How many threads take part, if not the whole block.
    pub threads: Option<Slot>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Whether the threads must all be at the same instruction.
    pub aligned: bool,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy)]
pub struct Reduction {
    pub result: Slot,
    pub vote: Condition,
    /// The result, from the number of true votes and of all votes.
    pub outcome: fn(u32, u32) -> u32,
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    let starts = d.context.block_starts;
    let targets: Box<[usize]> = d
        .source
        .targets
        .iter()
        .map(|&block| starts[block])
        .collect();
    d.flag("uni");
    match (d.mnemonic, &*targets) {
        ("bra" | "call" | "ret", &[target]) => Ok(Op::Branch(target)),
        ("ret" | "exit", []) => Ok(Op::Exit),
        ("bra" | "brx", []) => Err(Problem::Operands),
        ("brx", _) if d.flag("idx") => Ok(Op::Switch(d.source(Type::B32)?, targets)),
        ("bar", _) if d.flag("warp") && d.flag("sync") => Ok(Op::WarpBarrier(d.source(Type::B32)?)),
        ("bar" | "barrier", _) => barrier(d).map(Op::Barrier),
        ("trap", _) => Ok(Op::Run(action(|_, active| {
            Err(Check::Trap.fault(
                first_lane(active),
                "the kernel gave up or failed an assertion",
            ))
        }))),
        ("nanosleep", _) => {
            d.require("u32")?;
            d.source(Type::B32)?;
            Ok(Op::Poll(action(|_, _| Ok(()))))
        }
        _ => Err(Problem::Unknown),
    }
}

fn barrier(d: &mut Decoder<'_, '_>) -> Decoded<Barrier> {
    d.flag("cta");
    let aligned = d.mnemonic == "bar" || d.flag("aligned");
    let kind = d
        .one_of(&["sync", "arrive", "red"])
        .ok_or(Problem::Unknown)?;
    let mut reduces = None;
    if kind == "red" {
        let outcome = d.modifier::<fn(u32, u32) -> u32>(|name| match name {
            "popc" => Some(|ayes, _| ayes),
            "and" => Some(|ayes, all| (ayes == all).into()),
            "or" => Some(|ayes, _| (ayes > 0).into()),
            _ => None,
        });
        let ty = d.ty()?;
        reduces = Some((d.result(ty)?, outcome.ok_or(Problem::Unknown)?));
    }
    let id = d.source(Type::B32)?;
    let has_count = d.remaining_operands().len() > usize::from(reduces.is_some());
    let threads = has_count.then(|| d.source(Type::B32)).transpose()?;
    let reduction = match reduces {
        Some((result, outcome)) => Some(Reduction {
            result,
            vote: d.condition()?,
            outcome,
        }),
        None => None,
    };
    Ok(Barrier {
        id,
        threads,
        waits: kind != "arrive",
        aligned,
        reduction,
    })
}
