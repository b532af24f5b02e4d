//! The constants and coefficients of a set's constraints.

use isl_rs::Constraint;

use super::{BasicSet, Dim, Operand, Outcome, Result, Set, Val};

/// `factor * parameter + rest`, with the parameter given by its position.
pub(crate) struct Substitute {
    pub(crate) parameter: u32,
    pub(crate) factor: i32,
    pub(crate) rest: i32,
}

impl Set {
    /// The constants of its constraints on dimensions alone.
    pub(crate) fn constants(&self) -> Result<Vec<i32>> {
        let mut constants = Vec::new();
        for constraint in self.constraints()?.iter().flatten() {
            constants.extend(plain_constant(constraint)?);
        }
        Ok(constants)
    }

    /// The same, with what `substitute` gives in place of each of those constants.
    pub(crate) fn with_constants(
        &self,
        substitute: impl Fn(i32) -> Option<Substitute>,
    ) -> Result<Self> {
        let mut union = Self::from_raw(isl_rs::Set::empty(self.0.get_space()?)?);
        for constraints in self.constraints()? {
            let mut piece = isl_rs::BasicSet::universe(self.0.get_space()?)?;
            for mut constraint in constraints {
                if let Some(Substitute {
                    parameter,
                    factor,
                    rest,
                }) = plain_constant(&constraint)?.and_then(&substitute)
                {
                    constraint = constraint.set_constant_si(rest)?.set_coefficient_si(
                        Dim::Param,
                        parameter.cast_signed(),
                        factor,
                    )?;
                }
                piece = piece.intersect(isl_rs::BasicSet::from_constraint(constraint)?)?;
            }
            union = union.union(&BasicSet::from_raw(piece).to_set()?)?;
        }
        Ok(union)
    }

    /// Whether a constraint has a dimension's coefficient above `limit` in size.
    pub(crate) fn has_coefficient_above(&self, limit: u64) -> Result<bool> {
        let dims = self.dim(Dim::Set)?.cast_signed();
        for constraint in self.constraints()?.iter().flatten() {
            for dim in 0..dims {
                let value = Val::from_raw(constraint.get_coefficient_val(Dim::Set, dim)?);
                if value
                    .to_integer()?
                    .is_none_or(|value| value.unsigned_abs() > limit)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether it has variables that are neither dimensions nor parameters, as a stride needs.
    pub(crate) fn has_divs(&self) -> Result<bool> {
        let pieces = self.0.get_basic_set_list()?;
        (0..pieces.size()?).try_fold(false, |found, index| {
            Ok(found || pieces.get_at(index)?.dim(Dim::Div)? > 0)
        })
    }

    /// For a convex set without those, rows of coefficients whose sums are not negative: the dimensions',
    /// the parameters' and a constant. A row with a huge one is left out.
    pub(crate) fn inequalities(&self) -> Result<Vec<Vec<i64>>> {
        let (dims, parameters) = (self.dim(Dim::Set)?, self.dim(Dim::Param)?);
        let Some(constraints) = self.constraints()?.pop() else {
            let zeros = std::iter::repeat_n(0, (dims + parameters) as usize);
            return Ok(vec![zeros.chain([-1]).collect()]);
        };
        let mut rows = Vec::new();
        for constraint in constraints {
            let columns = (0..dims)
                .map(|dim| (Dim::Set, dim))
                .chain((0..parameters).map(|own| (Dim::Param, own)));
            let values = columns.map(|(kind, position)| {
                constraint.get_coefficient_val(kind, position.cast_signed())
            });
            let values = values
                .chain([constraint.get_constant_val()])
                .map(|value| Val::from_raw(value?).to_integer());
            if let Some(row) = values.collect::<Result<Option<Vec<_>>>>()? {
                rows.extend(
                    constraint
                        .is_equality()?
                        .then(|| row.iter().map(|value| -value).collect()),
                );
                rows.push(row);
            }
        }
        Ok(rows)
    }

    /// The constraints of each convex piece.
    fn constraints(&self) -> Result<Vec<Vec<Constraint>>> {
        let pieces = self.raw()?.compute_divs()?.get_basic_set_list()?;
        let of_piece = |index| {
            let list = pieces.get_at(index)?.get_constraint_list()?;
            (0..list.size()?)
                .map(|index| Ok(list.get_at(index)?))
                .collect()
        };
        (0..pieces.size()?).map(of_piece).collect()
    }
}

fn plain_constant(constraint: &Constraint) -> Result<Option<i32>> {
    for kind in [Dim::Param, Dim::Div] {
        if constraint.involves_dims(kind, 0, u32::from_raw(constraint.dim(kind)?))? {
            return Ok(None);
        }
    }
    let constant = Val::from_raw(constraint.get_constant_val()?).to_integer()?;
    Ok(constant.and_then(|constant| constant.try_into().ok()))
}
