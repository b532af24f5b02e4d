//! What one instruction does to memory that a nest may have touched.

use super::{READ, WRITE, library};
use crate::llvm::{Fact, Module, Value};

pub enum Length {
    Bytes(i64),
    Value(Value),
}

/// An address, and what is done there.
pub type Access = (Value, Length, i64);

pub enum Effect {
    Known(Vec<Access>),
    /// Nothing, but that an exception may leave the function.
    MayThrow,
    Unknown,
}

fn is_shared(address: Value) -> bool {
    let object = address.object();
    !object.has(Fact::ReadOnly) && (!object.is("alloca") || object.has(Fact::Captured))
}

pub fn of(module: Module, instruction: Value) -> Effect {
    match accesses(module, instruction).filter(|all| all.iter().all(|own| own.0.ty().is_pointer()))
    {
        Some(all) if !instruction.has(Fact::MayThrow) => {
            Effect::Known(all.into_iter().filter(|own| is_shared(own.0)).collect())
        }
        Some(all) if all.is_empty() => Effect::MayThrow,
        _ => Effect::Unknown,
    }
}

fn accesses(module: Module, instruction: Value) -> Option<Vec<Access>> {
    let (operation, operands) = (instruction.operation(), instruction.operands());
    // What kernels have left for a variable must not come home once that is gone.
    let end_of_life = |objects: Vec<Value>| {
        let shared = objects.into_iter().filter(|&own| is_shared(own));
        shared
            .map(|own| Some((own, Length::Bytes(own.object_bytes(module)?), WRITE)))
            .collect()
    };
    let whole = |position: usize, how| (operands[position], Length::Value(operands[2]), how);
    match (operation, instruction.access()) {
        _ if !instruction.has(Fact::Plain) => None,
        (_, Some((address, ty))) => Some(vec![(
            address,
            Length::Bytes(module.bytes_of(ty)),
            if operation == "load" { READ } else { WRITE },
        )]),
        ("llvm.memset", _) => Some(vec![whole(0, WRITE)]),
        ("llvm.memcpy" | "llvm.memmove", _) => Some(vec![whole(1, READ), whole(0, WRITE)]),
        ("llvm.lifetime.end", _) => end_of_life(operands),
        ("ret", _) => {
            let function = instruction.block()?.function();
            let parameters = function.parameters().into_iter().enumerate();
            let by_value = parameters
                .filter(|&(at, _)| function.has_attribute(Some(at), "byval"))
                .map(|own| own.1);
            end_of_life(
                function
                    .instructions()
                    .into_iter()
                    .filter(|own| own.is("alloca"))
                    .chain(by_value)
                    .collect(),
            )
        }
        ("llvm.stackrestore", _) => None,
        (
            "llvm.lifetime.start"
            | "llvm.stacksave"
            | "alloca"
            | "br"
            | "switch"
            | "unreachable"
            | "landingpad",
            _,
        ) => Some(Vec::new()),
        _ if instruction.has(Fact::Pure) || instruction.has(Fact::SparesMemory) => Some(Vec::new()),
        _ => library::accesses(instruction),
    }
}
