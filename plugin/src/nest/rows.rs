//! Tables of pointers to rows, as in `double **` and a vector of vectors.
//!
//! The rows are taken to be equally far apart, as they are when they were allocated at once or one after the other.
//! That makes them one strided array. The gate checks each pointer.

use super::{Nest, Symbol};
use crate::llvm::{Fact, Value};
use crate::polynomial::{Atom, Polynomial};

/// A load of a row's pointer in each iteration of one loop.
#[derive(Clone)]
pub struct RowLoad {
    pub load: Value,
    pub number: usize,
    pub address: Polynomial,
    /// What each iteration adds to that.
    pub step: i64,
    /// What it is taken to give.
    pub value: Polynomial,
    /// The distance from each row to the next.
    pitch: Polynomial,
}

impl Nest<'_> {
    pub fn is_row(&self, load: Value) -> bool {
        self.rows.iter().any(|own| own.load == load)
    }

    pub(super) fn row(&mut self, load: Value) -> Option<Polynomial> {
        let block = load
            .block()
            .filter(|_| load.ty().is_pointer() && load.has(Fact::Plain) && self.defines(load))?;
        (self.is_sure(block)
            && !self.stores_pointers()
            && load.users().iter().any(|own| !own.is("icmp")))
        .then_some(())?;
        let address = self.polynomial_in(load.operand(0), block);
        let counter @ Atom::Counter(number) = address.atoms().find(|own| !own.is_invariant())?
        else {
            return None;
        };
        let (step, range) = (
            address.cofactor(&[counter]).as_constant()?,
            self.range(number).ok()?,
        );
        let first = address.with(counter, &range.lower);
        (first.is_invariant() && range.length().is_invariant()).then_some(())?;

        let table = self.base(&address)?;
        let alike = Vec::from_iter(
            self.rows
                .iter()
                .filter(|own| {
                    own.step.abs() == step.abs() && self.base(&own.address) == Some(table)
                })
                .cloned(),
        );
        let rows_from = |start: &Polynomial| (address.clone() - start).divided(step.abs());
        let pitch = match alike.first() {
            Some(other) => other.pitch.clone(),
            None => {
                self.atom(Symbol::Pitch {
                    first: first.clone(),
                    step,
                    count: range.length(),
                }) * step.signum()
            }
        };
        // The end of a vector is a field of its own, with the same pitch.
        let value = match alike
            .iter()
            .find_map(|other| Some((other, rows_from(&other.address)?)))
        {
            Some((other, rows)) => other.value.clone() + pitch.clone() * rows,
            None => {
                self.atom(Symbol::Row(load, first.clone())) + pitch.clone() * rows_from(&first)?
            }
        };
        self.rows.push(RowLoad {
            load,
            number,
            address,
            step,
            value: value.clone(),
            pitch,
        });
        Some(value)
    }
}
