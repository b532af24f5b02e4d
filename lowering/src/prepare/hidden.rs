//! Takes an operation out of its function for the length of a pass that would refuse or change it.

use polyacc_dialects::prelude::*;

/// Two casts stand in for the operation: one takes what it uses, and one gives its results. So no
/// result seems to alias an operand.
pub(super) struct Hidden<'c> {
    op: Op<'c>,
    /// Its block, whose arguments stand for what it uses.
    shelf: Block<'c>,
    uses: Op<'c>,
    results: Op<'c>,
}

impl<'c> Hidden<'c> {
    /// `shelf` is an empty block outside the function.
    pub fn new(context: &'c Context, op: Op<'c>, shelf: Block<'c>) -> Self {
        let (mut used, mut stand_ins) = (Vec::new(), ValueMap::default());
        for user in op.walk() {
            for value in user.operands() {
                if !value.is_defined_in(op) && stand_ins.get(value).is_none() {
                    stand_ins.insert(value, shelf.add_argument(value.ty(), op.location()));
                    used.push(value);
                }
            }
            user.set_operands(&stand_ins.lookup_all(&user.operands()));
        }
        let b = Builder::before(context, op);
        let cast = || b.op("builtin.unrealized_conversion_cast");
        let uses = cast().operands(&used).results(&[b.index_type()]).build();
        let types = op.results().into_iter().map(Value::ty);
        // A cast must have a result.
        let results = cast()
            .results(&Vec::from_iter(types.chain([b.index_type()])))
            .build();
        for (result, stand_in) in op.results().into_iter().zip(results.results()) {
            result.replace_uses_with(stand_in);
        }
        op.move_to_end(shelf);
        Self {
            op,
            shelf,
            uses,
            results,
        }
    }

    /// What stands for a result.
    pub fn result(&self, position: usize) -> Value<'c> {
        self.results.result(position)
    }

    /// The pass must have kept the casts.
    pub fn restore(self) {
        self.op.move_before(self.results);
        for (stand_in, value) in self.shelf.arguments().into_iter().zip(self.uses.operands()) {
            stand_in.replace_uses_with(value);
        }
        for (stand_in, result) in self.results.results().into_iter().zip(self.op.results()) {
            stand_in.replace_uses_with(result);
        }
        self.results.erase();
        self.uses.erase();
    }
}
