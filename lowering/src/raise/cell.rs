//! Rank-0 buffers that hold carried values.

use polyacc_dialects::ir::location_name;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

/// Operations that run their regions on the caller's thread, one after another.
const SEQUENTIAL: &[&str] = &[
    "affine.for",
    "affine.if",
    "scf.for",
    "scf.if",
    "scf.while",
    "scf.index_switch",
    "scf.execute_region",
    "memref.alloca_scope",
];

#[derive(Clone, Copy)]
pub(super) struct Cell<'c> {
    memref: Value<'c>,
    element: Type<'c>,
}

impl<'c> Cell<'c> {
    /// Has explanations call it what the source calls `value`.
    pub fn name_after(self, b: Builder<'c>, value: Value<'c>) {
        if let Some(name) = location_name(value.location()) {
            (self.memref).set_location(Location::name(b.context(), &name, self.memref.location()));
        }
    }

    pub fn load(self, b: Builder<'c>) -> Value<'c> {
        let load = b.op("affine.load").attr("map", no_subscripts(b));
        load.operands(&[self.memref]).value(self.element)
    }

    pub fn store(self, b: Builder<'c>, value: Value<'c>) {
        let store = b.op("affine.store").attr("map", no_subscripts(b));
        store.operands(&[value, self.memref]).build();
    }
}

fn no_subscripts(b: Builder<'_>) -> Attribute<'_> {
    b.parse_attr("affine_map<() -> ()>")
}

/// The cells of one function.
pub(super) struct Cells<'c> {
    context: &'c Context,
    memrefs: HashSet<Value<'c>>,
}

impl<'c> Cells<'c> {
    pub fn new(context: &'c Context) -> Self {
        Self {
            context,
            memrefs: HashSet::new(),
        }
    }

    /// A new cell for `user`, allocated outside the loops around it so that the stack does not grow
    /// with their iterations.
    pub fn allocate(&mut self, user: Op<'c>, element: Type<'c>) -> Cell<'c> {
        let sequential = user
            .ancestors()
            .take_while(|op| SEQUENTIAL.contains(&op.name()));
        let outermost = sequential.last().unwrap_or(user);
        let allocate = |b: Builder<'c>, name| {
            let ty = MemRefType::new(element, &[], None, None).into();
            b.at(user.location())
                .op(name)
                .segments(&[&[], &[]])
                .value(ty)
        };
        let memref = match outermost.parent() {
            Some(function) if function.is("func.func") => {
                let entry = function.body();
                // The entry block is in no cycle of branches.
                let b = match outermost.block() == Some(entry) {
                    true => Builder::before(self.context, outermost),
                    false => Builder::at_start(self.context, entry, user.location()),
                };
                allocate(b, "memref.alloca")
            }
            // Iterations of a parallel loop cannot share a cell, and only the heap gives one back.
            _ => {
                let memref = allocate(Builder::before(self.context, outermost), "memref.alloc");
                let after = Builder::after(self.context, outermost);
                after.op("memref.dealloc").operands(&[memref]).build();
                memref
            }
        };
        self.memrefs.insert(memref);
        Cell { memref, element }
    }

    /// The cell of the enclosing loop, with its load and its store, if an inner loop does nothing
    /// but take that value from `initial` to `result`. The two loops can then share it, which keeps
    /// a sum over several loops one statement.
    pub fn passed_through(
        &self,
        initial: Value<'c>,
        result: Value<'c>,
    ) -> Option<(Cell<'c>, Op<'c>, Op<'c>)> {
        let load = initial.defining_op().filter(|op| op.is("affine.load"))?;
        let memref = load.operand(0);
        let [store] = result.users()[..] else {
            return None;
        };
        let passes = self.memrefs.contains(&memref)
            && initial.users().len() == 1
            && store.is("affine.store")
            && store.operand(1) == memref
            && load.block() == result.block()
            && load.block() == store.block();
        let element = result.ty();
        passes.then_some((Cell { memref, element }, load, store))
    }
}
