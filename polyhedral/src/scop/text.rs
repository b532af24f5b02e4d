//! A SCoP in isl's notation. isl's objects stay on their thread, and this goes to another.

use std::cell::OnceCell;

use super::{Access, Assumption, Kill, Parts, Scop, Statement};
use crate::isl::{Map, Result, Schedule, Set};

/// All that is known of a [`Scop`]. Two that print alike under `Debug` are scheduled and mapped alike.
#[derive(Debug)]
pub struct ScopText {
    parameters: u32,
    parts: Parts<String, String, String>,
}

impl Scop {
    /// As plain data.
    pub fn to_text(&self) -> Result<ScopText> {
        Ok(ScopText {
            parameters: self.parameters,
            parts: (self.parts).convert(Set::to_text, Map::to_text, Schedule::to_text)?,
        })
    }
}

impl ScopText {
    /// The SCoP again, for this thread.
    pub fn parse(&self) -> Result<Scop> {
        Ok(Scop {
            parameters: self.parameters,
            parts: self.parts.convert(
                |text| Set::parse(text),
                |text| Map::parse(text),
                |text| Schedule::parse(text),
            )?,
            source_times: OnceCell::new(),
        })
    }
}

impl<S, M, T> Parts<S, M, T> {
    fn convert<S2, M2, T2>(
        &self,
        set: impl Fn(&S) -> Result<S2>,
        map: impl Fn(&M) -> Result<M2>,
        tree: impl Fn(&T) -> Result<T2>,
    ) -> Result<Parts<S2, M2, T2>> {
        let assumption = |own: &Assumption<S>| {
            Ok(Assumption {
                forbidden: set(&own.forbidden)?,
                reason: own.reason.clone(),
            })
        };
        let kill = |own: &Kill<S>| {
            Ok(Kill {
                domain: set(&own.domain)?,
                array: own.array,
            })
        };
        let access = |own: &Access<M>| {
            Ok(Access {
                array: own.array,
                kind: own.kind,
                function: map(&own.function)?,
                indirect: own.indirect.clone(),
                reduction: own.reduction,
            })
        };
        let statement = |own: &Statement<S, M>| {
            Ok(Statement {
                name: own.name.clone(),
                domain: set(&own.domain)?,
                accesses: own.accesses.iter().map(access).collect::<Result<_>>()?,
                operations: own.operations,
                mix: own.mix.clone(),
                speculatable: own.speculatable,
                asserts: own.asserts,
                products: own.products.clone(),
                updates: own.updates.clone(),
                value: own.value.clone(),
            })
        };
        Ok(Parts {
            context: set(&self.context)?,
            assumptions: self
                .assumptions
                .iter()
                .map(assumption)
                .collect::<Result<_>>()?,
            arrays: self.arrays.clone(),
            statements: self
                .statements
                .iter()
                .map(statement)
                .collect::<Result<_>>()?,
            kills: self.kills.iter().map(kill).collect::<Result<_>>()?,
            source_order: tree(&self.source_order)?,
        })
    }
}
