//! An instance of a statement in generated code, and where it finds its elements.

use super::{Bindings, Expr};
use crate::reduction::Operator;
use crate::scop::{ArrayId, StmtId};

/// A thread's variable, by its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub usize);

/// An element in memory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    /// In a device array, by subscripts.
    Global(ArrayId, Vec<Expr>),
    /// In a buffer of shared memory, by offset. The terms of an offset may wrap, since its sum is small.
    Shared(usize, Expr),
    /// In a buffer of the thread's own, by offset.
    Local(usize, Expr),
}

/// Where a statement finds an element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// In a register.
    Register(Register),
    /// In memory.
    Memory(Address),
    /// In an argument of the kernel.
    Value(ArrayId),
    /// In memory that other threads update too. A read gives the operator's identity, and a write
    /// combines its value with the element atomically.
    Atomic(Address, Operator),
}

/// One instance of a statement.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// The statement.
    pub statement: StmtId,
    /// The values of its source loops.
    pub iterators: Vec<Expr>,
    /// The element of each of its accesses.
    pub places: Vec<Place>,
}

impl Address {
    /// Its subscripts, or its offset.
    pub fn indices(&self) -> &[Expr] {
        match self {
            Self::Global(_, subscripts) => subscripts,
            Self::Shared(_, offset) | Self::Local(_, offset) => std::slice::from_ref(offset),
        }
    }

    /// The address `count` elements further along its row.
    #[must_use]
    pub fn after(&self, count: i64) -> Self {
        let mut moved = self.clone();
        if let Some(last) = moved.indices_mut().last_mut() {
            *last = last.clone() + count;
        }
        moved
    }

    pub(crate) fn indices_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Global(_, subscripts) => subscripts,
            Self::Shared(_, offset) | Self::Local(_, offset) => std::slice::from_mut(offset),
        }
    }
}

impl Place {
    pub(crate) fn address(&self) -> Option<&Address> {
        match self {
            Self::Memory(address) | Self::Atomic(address, _) => Some(address),
            Self::Register(_) | Self::Value(_) => None,
        }
    }
}

impl Instance {
    pub(crate) fn substitute(mut self, bindings: &Bindings) -> Self {
        let indices = self.places.iter_mut().flat_map(|place| match place {
            Place::Memory(address) | Place::Atomic(address, _) => address.indices_mut(),
            Place::Register(_) | Place::Value(_) => &mut [],
        });
        for expr in indices.chain(&mut self.iterators) {
            *expr = expr.substitute(bindings);
        }
        self
    }
}
