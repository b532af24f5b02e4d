//! Two statement instances that touch one element: a dependence as a person can check it.

use std::fmt;

use crate::isl::{Dim, Error, Map, Result, tuple};
use crate::scop::{Access, Scop, Statement};

/// An earlier and a later instance, in the source's order.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Example {
    /// Such as `S0[1, 0]`.
    pub earlier: String,
    /// Whether it writes the element.
    pub earlier_writes: bool,
    /// Such as `S0[2, 0]`.
    pub later: String,
    /// Whether it writes the element.
    pub later_writes: bool,
    /// Such as `A0[1, 0]`, with `?` for a subscript that depends on data.
    pub element: String,
    /// The values of the parameters, such as `p0 = 3`.
    pub parameters: Vec<String>,
}

impl Example {
    /// One of `pairs`, which is `{ Earlier[i] -> Later[j] }`, in which the two accesses meet.
    pub(crate) fn find(
        scop: &Scop,
        pairs: &Map,
        (earlier, first): (&Statement, &Access),
        (later, second): (&Statement, &Access),
    ) -> Result<Option<Self>> {
        let touched = pairs.domain_map()?.apply_range(&earlier.touches(first)?)?;
        let meetings =
            touched.intersect(&pairs.range_map()?.apply_range(&later.touches(second)?)?)?;
        let meetings = meetings.wrap()?.flatten()?;
        let possible = meetings.intersect_params(&scop.context)?;
        let meetings = if possible.is_empty()? {
            meetings
        } else {
            possible
        };
        let names = meetings.parameter_names()?;
        let numbers = meetings.move_dims(Dim::Set, 0, Dim::Param, 0, names.len() as u32)?;
        // Small numbers that are not negative read best.
        let mut natural = (0..numbers.dim(Dim::Set)?).try_fold(numbers.clone(), |set, dim| {
            set.lower_bound_si(Dim::Set, dim, 0)
        })?;
        natural = if natural.is_empty()? {
            numbers
        } else {
            natural.lexmin()?
        };
        if natural.is_empty()? {
            return Ok(None);
        }
        let point = natural.sample()?.to_set()?;
        let value = |dim| {
            let range = point.static_range(dim)?;
            range
                .map(|(value, _)| value.to_string())
                .ok_or_else(|| Error::Failed("an example is too large".into()))
        };
        let mut values = (0..point.dim(Dim::Set)?)
            .map(value)
            .collect::<Result<Vec<_>>>()?
            .into_iter();
        let mut next = |count: u32| Vec::from_iter(values.by_ref().take(count as usize));
        let parameters = names.iter().zip(next(names.len() as u32));
        let mut parameters =
            Vec::from_iter(parameters.map(|(name, value)| format!("{name} = {value}")));
        parameters.sort();
        let earlier = format!("{}[{}]", earlier.name, tuple(next(earlier.depth()?)));
        let later = format!("{}[{}]", later.name, tuple(next(later.depth()?)));
        let array = &scop.arrays[first.array.0];
        let mut subscripts = next(array.rank);
        for &dim in first
            .indirect
            .iter()
            .filter(|dim| second.indirect.contains(dim))
        {
            subscripts[dim as usize] = "?".into();
        }
        Ok(Some(Self {
            earlier,
            earlier_writes: first.kind.writes(),
            later,
            later_writes: second.kind.writes(),
            element: format!("{}[{}]", array.name, tuple(subscripts)),
            parameters,
        }))
    }
}

impl fmt::Display for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            earlier,
            later,
            element,
            ..
        } = self;
        let verb = |writes| if writes { "writes" } else { "reads" };
        write!(
            formatter,
            "{earlier} {} {element} before {later} {} it",
            verb(self.earlier_writes),
            verb(self.later_writes)
        )?;
        if !self.parameters.is_empty() {
            write!(formatter, " (with {})", tuple(&self.parameters))?;
        }
        Ok(())
    }
}
