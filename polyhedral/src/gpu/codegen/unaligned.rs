//! Kernels for arrays whose rows are not padded to whole vectors.

use std::collections::BTreeMap;

use super::resources::allocated;
use super::{Contents, Kernel, Operation, leaf};
use crate::code::Node;
use crate::code::{
    Address, Bindings, Code, Cond, Register, Var, branch, guarded, instantiate, walk,
};
use crate::scop::ArrayId;

/// The least bytes of a `cp.async`.
pub(super) const LEAST_COPY_BYTES: i64 = 4;

/// What is not known of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misalignment {
    /// Where its rows start.
    Rows,
    /// Where it ends. It is a vector.
    End,
}

/// An array that is not padded.
#[derive(Clone, Copy, Debug)]
pub struct Unaligned {
    /// What is not known of it.
    pub misalignment: Misalignment,
    /// The SCoP's array that has the same type of elements.
    pub like: ArrayId,
    /// Their size.
    pub element_bytes: i64,
}

impl Operation {
    /// The first element and their number, if it accesses several of a device array at once.
    fn wide_access(&self) -> Option<(ArrayId, &Address, i64)> {
        let (address, count) = match self {
            Self::Load(registers, address) | Self::Store(registers, address) => {
                (address, registers.len() as i64)
            }
            Self::Copy { from, count, .. } => (from, *count),
            _ => return None,
        };
        match address {
            Address::Global(array, _) if count > 1 => Some((*array, address, count)),
            _ => None,
        }
    }
}

impl Kernel {
    /// Whether it accesses several elements of `array` at once, other than by TMA.
    pub fn has_wide_access(&self, array: ArrayId) -> bool {
        let mut found = false;
        walk(&self.body, &mut |node| {
            if let Node::Leaf(operation) = node {
                found |= operation
                    .wide_access()
                    .is_some_and(|(own, ..)| own == array);
            }
        });
        found
    }

    /// Splits the wide accesses that `arrays` do not allow into their elements.
    pub fn allow_for(&mut self, arrays: &BTreeMap<ArrayId, Unaligned>) {
        let mut in_transit = BTreeMap::new();
        let (registers, arguments) = (&mut self.registers, &mut self.arguments);
        let rounds_up = &self.rounds_up;
        self.body = instantiate(&self.body, &Bindings::new(), &mut |operation| {
            let found = operation.wide_access();
            let Some(((array, address, count), own)) =
                found.and_then(|found| Some((found, arrays.get(&found.0)?)))
            else {
                return leaf(operation.clone());
            };
            let extent = Var::Extent(array, address.indices().len() as u32 - 1);
            let reaches_past = rounds_up.contains(&array);
            if reaches_past && let Err(position) = arguments.binary_search(&extent) {
                arguments.insert(position, extent);
            }
            let is_inside = |offset| {
                let inside = allocated(array, address.after(offset).indices());
                (inside
                    .conjuncts()
                    .pop()
                    .filter(|_| reaches_past && offset > 0))
                .unwrap_or(Cond::TRUE)
            };
            let mut register = || {
                *in_transit.entry(own.like).or_insert_with(|| {
                    registers.push(Contents::Element(own.like));
                    Register(registers.len() - 1)
                })
            };
            let each = (0..count).flat_map(|offset| {
                let access = element(operation, offset, own.element_bytes, &mut register);
                guarded(is_inside(offset), access)
            });
            match own.misalignment {
                Misalignment::Rows => each.collect(),
                Misalignment::End => branch(
                    is_inside(count - 1),
                    leaf(operation.clone()),
                    each.collect(),
                ),
            }
        });
    }
}

/// What a wide `operation` does to one of its elements.
fn element(
    operation: &Operation,
    offset: i64,
    element_bytes: i64,
    in_transit: &mut impl FnMut() -> Register,
) -> Code<Operation> {
    let own = |registers: &[Register]| vec![registers[offset as usize]];
    match operation {
        Operation::Load(registers, from) => {
            leaf(Operation::Load(own(registers), from.after(offset)))
        }
        Operation::Store(registers, to) => leaf(Operation::Store(own(registers), to.after(offset))),
        Operation::Copy { from, to, .. } => {
            let (from, to) = (from.after(offset), to.after(offset));
            if element_bytes >= LEAST_COPY_BYTES {
                return leaf(Operation::Copy { from, to, count: 1 });
            }
            let register = vec![in_transit()];
            [
                leaf(Operation::Load(register.clone(), from)),
                leaf(Operation::Store(register, to)),
            ]
            .concat()
        }
        _ => Vec::new(),
    }
}
