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
