//! isl objects as immutable values.
//!
//! isl-rs consumes the operands of most calls and has no `Clone`. The types here borrow their
//! operands and share a context per thread. Methods keep isl's names, so isl's manual documents
//! them.

mod constraint;
mod context;
mod ffi;
mod methods;
mod node;
mod query;
pub(crate) mod yaml;

use std::marker::PhantomData;

pub(crate) use constraint::Substitute;
pub use context::{Budget, Error, Result};
pub(crate) use ffi::{AstBuild, node_type};
pub(crate) use isl_rs::DimType as Dim;
pub use query::is_surely_empty;

/// An isl-rs object that cannot leave the thread whose context it belongs to.
struct ThisThread(PhantomData<*const ()>);

/// A value that can be passed to isl-rs.
trait Operand {
    type Raw;
    fn raw(self) -> Result<Self::Raw>;
}

/// A value that isl-rs can return.
trait Outcome {
    type Raw;
    fn from_raw(raw: Self::Raw) -> Self;
}

macro_rules! objects {
    ($($(#[$doc:meta])* $visibility:vis $type:ident;)*) => {$(
        $(#[$doc])*
        $visibility struct $type(isl_rs::$type, ThisThread);

        impl Clone for $type {
            fn clone(&self) -> Self {
                Self::from_raw(self.0.copy().expect("a copy only counts a reference"))
            }
        }

        impl Operand for &$type {
            type Raw = isl_rs::$type;
            fn raw(self) -> Result<Self::Raw> {
                Ok(self.0.copy()?)
            }
        }

        impl Outcome for $type {
            type Raw = isl_rs::$type;
            fn from_raw(raw: Self::Raw) -> Self {
                Self(raw, ThisThread(PhantomData))
            }
        }
    )*};
}

objects! {
    /// A set of integer tuples.
    pub Set;
    /// A relation between integer tuples.
    pub Map;
    /// A schedule tree.
    pub Schedule;
    pub(crate) BasicMap;
    pub(crate) BasicSet;
    pub(crate) Id;
    pub(crate) MultiUnionPwAff;
    pub(crate) MultiVal;
    pub(crate) PwAff;
    pub(crate) UnionPwAff;
    pub(crate) UnionSetList;
    pub(crate) PwMultiAff;
    pub(crate) ScheduleConstraints;
    pub(crate) ScheduleNode;
    pub(crate) Space;
    pub(crate) UnionAccessInfo;
    pub(crate) UnionFlow;
    pub(crate) UnionMap;
    pub(crate) UnionPwMultiAff;
    pub(crate) UnionSet;
    pub(crate) Val;
}

/// The loops of a band.
pub(crate) type Members = MultiUnionPwAff;

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            type Raw = Self;
            fn raw(self) -> Result<Self> {
                Ok(self)
            }
        }
    )*};
}
plain!(Dim, i32, u32, &str);

impl Outcome for bool {
    type Raw = Self;
    fn from_raw(raw: Self) -> Self {
        raw
    }
}

/// isl-rs reports a negative size as an error.
impl Outcome for u32 {
    type Raw = i32;
    fn from_raw(raw: i32) -> Self {
        raw.unsigned_abs()
    }
}

macro_rules! parsed {
    ($admits:expr; $($visibility:vis $type:ident),*) => {$(
        impl $type {
            /// Reads isl's notation.
            $visibility fn parse(text: &str) -> Result<Self> {
                let malformed = || Error::Failed(format!("isl cannot read `{text}`"));
                if text.contains('\0') || ($admits)(text).is_err() {
                    return Err(malformed());
                }
                let parsed = context::with(|context| isl_rs::$type::read_from_str(context, text));
                match parsed.map_err(Error::from) {
                    Ok(raw) if raw.ptr != 0 => Ok(Self::from_raw(raw)),
                    _ => Err(malformed()),
                }
            }
        }
    )*};
}
parsed!(yaml::check_nesting; pub Set, pub Map, pub(crate) UnionMap, pub(crate) UnionSet);
parsed!(yaml::check_nesting; pub(crate) Id, pub(crate) MultiUnionPwAff, pub(crate) PwAff);
parsed!(|text| yaml::check_tree(text, false); pub Schedule);

/// `a, b, c`: the contents of a tuple in isl's notation.
pub(crate) fn tuple<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}
