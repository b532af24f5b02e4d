//! From addresses to the subscripts of strided arrays.
//!
//! The strides are a guess, but each address is exactly its array's origin plus its subscripts times those. A bad guess
//! only fails the runtime's checks, that subscripts are not negative and that a written array does not overlap itself.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use num_integer::gcd;

use super::{Access, Nest, Result, refuse};
use crate::llvm::{Type, Value};
use crate::polynomial::{Atom, Polynomial, TYPICAL_SIZE};

/// The shortest row that a loop of unknown length is taken to stay within.
const MIN_ROW: i64 = 16;
/// A guard may keep a subscript from going this far before its row.
const MAX_HALO: i64 = 4;

/// How it is known which bytes around an array's accesses are the program's.
pub enum Extent {
    /// All between the least and the greatest address, which are at corners of the loops.
    Corners,
    /// All between some accesses that surely happen. The others must be checked to be there too.
    Sampled,
    /// All of an object whose size is the product of these.
    Object(Polynomial),
    /// It is a variable inside the nest, with these sizes.
    Local(Vec<i64>),
}

pub struct Array {
    pub base: Value,
    pub ty: Type,
    /// The address at which all subscripts are 0.
    pub origin: Polynomial,
    /// In elements, outermost first.
    pub strides: Vec<Polynomial>,
    pub extent: Extent,
    pub is_read: bool,
    pub is_written: bool,
}

/// Each product of atoms that vary, and what multiplies it.
fn steps(address: &Polynomial) -> Vec<(Vec<Atom>, Polynomial)> {
    let varying =
        |atoms: &[Atom]| Vec::from_iter(atoms.iter().copied().filter(|own| !own.is_invariant()));
    let products = BTreeSet::from_iter(
        address
            .terms()
            .map(|(atoms, _)| varying(atoms))
            .filter(|own| !own.is_empty()),
    );
    let step = |product: Vec<Atom>| {
        let factor = address
            .part(|atoms| varying(atoms) == product)
            .cofactor(&product);
        let sign = factor.leading().1.signum();
        (product, factor * sign)
    };
    products.into_iter().map(step).collect()
}

impl Nest<'_> {
    pub(super) fn find_arrays(&mut self) -> Result<()> {
        let bounds = self
            .ranges
            .values()
            .flat_map(|own| [own.lower.clone(), own.upper.clone()]);
        let factors = self
            .accesses
            .iter()
            .flat_map(|own| steps(&own.address))
            .map(|(_, factor)| factor);
        let sizes = BTreeSet::from_iter(
            bounds
                .chain(factors)
                .flat_map(|own| Vec::from_iter(own.atoms())),
        );
        // What has nothing to do with the loops says where an array starts.
        let start = |own: &Access| {
            own.address.part(|atoms| {
                atoms.iter().all(|own| own.is_invariant())
                    && atoms.iter().any(|own| !sizes.contains(own))
            })
        };
        let key = |own: &Access| {
            let others = || {
                self.accesses
                    .iter()
                    .filter(|other| start(other) == start(own))
            };
            // The fields of structures are arrays of their own, unless they all have one type.
            let size = others()
                .flat_map(|other| steps(&other.address))
                .fold(0, |all, (_, factor)| gcd(all, factor.content()));
            let is_mixed = others().any(|other| other.ty != own.ty) && size > 0;
            (
                start(own),
                own.ty,
                is_mixed.then(|| own.address.constant().rem_euclid(size)),
            )
        };
        let (keys, mut done) = (Vec::from_iter(self.accesses.iter().map(key)), Vec::new());
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_by_key(|&at| self.is_local(self.accesses[at].base));
        for key in order.into_iter().map(|at| &keys[at]) {
            if !done.contains(&key) {
                done.push(key);
                let members = Vec::from_iter((0..keys.len()).filter(|&at| keys[at] == *key));
                self.add_array(&members, key.0.clone())?;
            }
        }
        for number in 0..self.arrays.len() {
            if self.is_local(self.arrays[number].base) {
                self.arrays[number].extent = Extent::Local(self.local_sizes(number)?);
            }
        }
        Ok(())
    }

    fn add_array(&mut self, members: &[usize], mut origin: Polynomial) -> Result<()> {
        let accesses = Vec::from_iter(members.iter().map(|&at| self.accesses[at].clone()));
        let (Access { by, base, ty, .. }, mut strides) =
            (accesses[0].clone(), self.strides(&accesses));
        let bytes = self.module.bytes_of(ty);
        let split = |strides: &[Polynomial], origin: &Polynomial| -> (Vec<_>, BTreeSet<_>) {
            accesses
                .iter()
                .map(|own| self.split(own, own.address.clone() - origin, strides))
                .unzip()
        };
        let (mut subscripts, mut rests) = split(&strides, &origin);
        if strides.is_empty() || rests.len() > 1 {
            strides.push(bytes.into());
            (subscripts, rests) = split(&strides, &origin);
        }
        match rests
            .pop_first()
            .filter(|rest| rests.is_empty() && rest.is_invariant())
        {
            Some(rest) => origin = origin + rest,
            None => return refuse(by, "its accesses to one array are not whole elements apart"),
        }
        for (dimension, stride) in strides.iter().enumerate() {
            let sure = subscripts
                .iter()
                .zip(&accesses)
                .filter(|(_, access)| !access.is_conditional);

            let least = sure
                .map(|(own, _)| self.least(&own[dimension]))
                .min_by_key(Polynomial::typical);
            if let Some(least) = least.filter(|own| own.typical() < 0) {
                subscripts
                    .iter_mut()
                    .for_each(|own| own[dimension] = own[dimension].clone() - &least);
                origin = origin + least * stride;
            }
        }
        let strides = Vec::from_iter(strides.iter().map(|stride| {
            let elements = self.quotient(stride, bytes);
            self.assumptions
                .extend([elements.clone() - 1, elements.clone() * bytes - stride]);
            elements
        }));
        let is_linear = |atoms: &[Atom]| {
            matches!(
                atoms,
                [] | [Atom::Counter(_)]
                    | [Atom::Counter(_), Atom::Invariant(_), ..]
                    | [Atom::Invariant(_), ..]
            )
        };
        let extent = match accesses.iter().all(|own| {
            !own.is_conditional && own.address.terms().all(|(atoms, _)| is_linear(atoms))
        }) {
            true => Extent::Corners,
            false => self
                .object_bytes(base)
                .map_or(Extent::Sampled, Extent::Object),
        };
        // Nothing is known of the bytes between rows, so each must be touched as far as any is.
        let is_box = |own: &Access| {
            own.address.atoms().all(|atom| match atom {
                Atom::Counter(number) => self
                    .ranges
                    .get(&number)
                    .is_some_and(|own| own.lower.is_invariant() && own.upper.is_invariant()),
                _ => true,
            })
        };
        if self.is_row(base) && !(matches!(extent, Extent::Corners) && accesses.iter().all(is_box))
        {
            return refuse(
                by,
                "its rows have pointers of their own, and may differ in length",
            );
        }
        for (&at, own) in members.iter().zip(subscripts) {
            (self.accesses[at].array, self.accesses[at].subscripts) = (self.arrays.len(), own);
        }
        let [is_read, is_written] =
            [false, true].map(|writes| accesses.iter().any(|own| own.writes == writes));
        self.arrays.push(Array {
            base,
            ty,
            origin,
            strides,
            extent,
            is_read,
            is_written,
        });
        Ok(())
    }

    /// Whether each of its accesses has as many subscripts in `larger`, which holds it, and is as easily bounded.
    pub fn is_seen_alike_in(&self, larger: &Self) -> bool {
        let view = |nest: &Self, own: &Access| {
            let array = &nest.arrays[own.array];
            (
                Vec::from_iter(array.strides.iter().map(Polynomial::as_constant)),
                matches!(array.extent, Extent::Sampled),
            )
        };
        let count = |nest: &Self, base| {
            nest.arrays
                .iter()
                .filter(|own| {
                    own.base == base
                        && self
                            .arrays
                            .iter()
                            .any(|other| other.base == base && other.ty == own.ty)
                })
                .count()
        };
        self.accesses.iter().all(|own| {
            larger
                .access(own.by, own.writes)
                .is_some_and(|other| view(self, own) == view(larger, other))
        }) && self
            .arrays
            .iter()
            .all(|own| count(self, own.base) == count(larger, own.base))
    }

    /// The size of what `base` points to the start of, if the source shows its birth.
    fn object_bytes(&mut self, base: Value) -> Option<Polynomial> {
        let is_allocation = base
            .library_callee()
            .is_some_and(|name| matches!(&*name, "malloc" | "calloc" | "_Znwm" | "_Znam"));
        let sizes = is_allocation.then(|| base.operands());
        let product = sizes.map(|all| {
            all.into_iter()
                .fold(Polynomial::from(1), |all, own| all * self.polynomial(own))
        });
        product.or(base.object_bytes(self.module).map(Polynomial::from))
    }

    /// A guess at a lower bound.
    fn least(&self, value: &Polynomial) -> Polynomial {
        self.extreme(value, false, |_, _| Some(0.into()))
            .unwrap_or_default()
            .0
    }

    /// In bytes, outermost first.
    fn strides(&self, accesses: &[Access]) -> Vec<Polynomial> {
        let mut all = Vec::from_iter(accesses.iter().flat_map(|own| steps(&own.address)));
        all.sort_by_key(|(product, step)| {
            let (atoms, coefficient) = step.leading();
            (
                atoms.len(),
                step.terms().count(),
                if atoms.is_empty() { coefficient } else { 0 },
                Reverse(product.clone()),
            )
        });
        let mut strides = Vec::<Polynomial>::new();
        for (_, step) in &all {
            let primitive = |own: &Polynomial| own.divided(own.content());
            let alike = all
                .iter()
                .map(|(_, own)| own)
                .filter(|own| primitive(own) == primitive(step));
            let unit = primitive(step).unwrap_or_default()
                * alike.fold(0, |all, own| gcd(all, own.content()));
            match (
                strides
                    .iter()
                    .rfind(|own| own.leading().0 == step.leading().0),
                step.as_constant(),
            ) {
                (None, _) => strides.push(unit),
                (Some(inner), Some(bytes))
                    if bytes > inner.constant()
                        && self.stays_in_row(accesses, bytes, inner.constant()) =>
                {
                    strides.push(step.clone())
                }
                _ => {}
            }
        }
        strides.reverse();
        strides
    }

    /// Whether the steps that are shorter than so many `bytes` seem to stay within those.
    fn stays_in_row(&self, accesses: &[Access], bytes: i64, inner: i64) -> bool {
        accesses.iter().all(|own| {
            let varying = own
                .address
                .part(|atoms| matches!(atoms, [only] if !only.is_invariant()));
            let column = varying.map_coefficients(|own| {
                if own.unsigned_abs() < bytes.unsigned_abs() {
                    own
                } else {
                    0
                }
            });
            let [least, most] =
                [false, true].map(|is_upper| self.extreme(&column, is_upper, |_, _| None));
            match least
                .zip(most)
                .and_then(|(least, most)| (most.0 - least.0).as_constant())
            {
                Some(length) => length < bytes,
                None => bytes / inner >= MIN_ROW,
            }
        })
    }

    /// The subscripts for `offset`, and what is left of it.
    fn split(
        &self,
        access: &Access,
        mut offset: Polynomial,
        strides: &[Polynomial],
    ) -> (Vec<Polynomial>, Polynomial) {
        let (mut subscripts, bytes) = (Vec::new(), self.module.bytes_of(access.ty));
        for stride in strides {
            let (atoms, coefficient) = stride.leading();
            let nearest =
                |own: i64| own.wrapping_add(own.signum() * ((coefficient - 1) / 2)) / coefficient;
            let subscript = offset.cofactor(atoms).map_coefficients(nearest);
            offset = offset - subscript.clone() * stride;
            // `[i + 1, -1 - j]` is `[i, n - 1 - j]`.
            let guess = |own: &Polynomial| {
                own.evaluate(|atom| {
                    if stride.atoms().any(|own| own == atom) {
                        TYPICAL_SIZE
                    } else {
                        0
                    }
                })
            };
            let may_be_guarded =
                access.is_conditional && !offset.is_invariant() && guess(stride) >= MIN_ROW * bytes;
            let least = guess(&self.least(&offset)).wrapping_add(if may_be_guarded {
                MAX_HALO * bytes
            } else {
                0
            });
            let rows = least.div_euclid(guess(stride).max(1));
            offset = offset - stride.clone() * rows;
            subscripts.push(subscript + rows);
        }
        (subscripts, offset)
    }
}
