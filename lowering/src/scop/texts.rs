//! Attributes in isl's notation. isl reads slowly, and SCoPs that are alike have the same.

use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl;
use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// What has been read so far.
#[derive(Default)]
pub(crate) struct Texts(RefCell<Known>);

type Known = HashMap<(TypeId, String), Box<dyn Any>>;

impl Texts {
    /// The attribute of `op` that has this `name`.
    pub(super) fn parse<T: Any + Clone>(
        &self,
        op: Op,
        name: &str,
        parse: fn(&str) -> isl::Result<T>,
    ) -> Result<T, Failed> {
        let (text, mut known) = (super::text(op, name)?, self.0.borrow_mut());
        let own = match known.entry((TypeId::of::<T>(), text.to_owned())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Box::new(parse(text).map_err(|error| op.error(error))?))
            }
        };
        Ok(own
            .downcast_ref::<T>()
            .expect("its key has its type")
            .clone())
    }
}
