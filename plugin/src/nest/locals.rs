//! Arrays that are declared inside a loop, and so are private to each iteration.

use super::{Nest, Result, refuse};
use crate::llvm::{Block, Value};

impl Nest<'_> {
    /// Whether `object` is a variable that lives only within the nest.
    pub fn is_local(&self, object: Value) -> bool {
        let users = if object.is("alloca") {
            object.users()
        } else {
            Vec::new()
        };
        let count = |marker| users.iter().filter(|own| own.is(marker)).count();
        let start = users
            .iter()
            .find(|own| own.is("llvm.lifetime.start"))
            .and_then(|own| own.block());
        count("llvm.lifetime.start") == 1
            && count("llvm.lifetime.end") > 0
            && start.is_some_and(|start| self.has_all_users(object, start))
    }

    fn has_all_users(&self, address: Value, start: Block) -> bool {
        address
            .users()
            .into_iter()
            .all(|user| match user.operation() {
                "getelementptr" => self.has_all_users(user, start),
                _ => {
                    self.defines(user)
                        && user
                            .block()
                            .is_some_and(|own| self.loops.dominates(start, own))
                }
            })
    }

    /// The sizes of such a variable, if the array with this number is all of it, and dense.
    pub(super) fn local_sizes(&mut self, number: usize) -> Result<Vec<i64>> {
        let (base, bytes) = (
            self.arrays[number].base,
            self.module.bytes_of(self.arrays[number].ty),
        );
        let is_all = self.arrays[number].origin.clone() == self.polynomial(base)
            && self.arrays.iter().filter(|own| own.base == base).count() == 1;
        let strides = self.arrays[number]
            .strides
            .iter()
            .map(|own| own.as_constant());
        let lengths: Option<Vec<_>> = [base.object_bytes(self.module).map(|own| own / bytes)]
            .into_iter()
            .chain(strides)
            .collect();
        match lengths {
            Some(all)
                if is_all
                    && all.last() == Some(&1)
                    && all.windows(2).all(|own| own[1] > 0 && own[0] % own[1] == 0) =>
            {
                Ok(all.windows(2).map(|own| own[0] / own[1]).collect())
            }
            _ => refuse(
                base,
                "it has a local structure, or uses only part of a local array",
            ),
        }
    }
}
