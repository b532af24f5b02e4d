//! Affine expressions multiplied by run-time sizes, as in `(i * n + j) * m + k`.

use super::expr::Affine;
use std::collections::BTreeMap;

/// A product of invariant expressions, in order. A factor such as `n + 2` stays whole, since it is
/// the length of a row.
pub(super) type Stride = Vec<Affine>;

const MAX_FACTORS: usize = 6;

/// Arithmetic gives `None` if the result has no such form, or grows too large.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Polynomial {
    /// What each stride multiplies, which is never 0.
    pub terms: BTreeMap<Stride, Affine>,
}

impl From<Affine> for Polynomial {
    fn from(affine: Affine) -> Self {
        let terms = (affine != 0.into()).then_some((Stride::new(), affine));
        Self {
            terms: terms.into_iter().collect(),
        }
    }
}

impl Polynomial {
    pub fn as_affine(&self) -> Option<Affine> {
        let is_affine = self.terms.keys().all(Vec::is_empty);
        is_affine.then(|| self.terms.values().next().cloned().unwrap_or_default())
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.as_affine()?.as_constant()
    }

    pub fn is_invariant(&self) -> bool {
        self.terms.values().all(Affine::is_invariant)
    }

    /// The depths of the iterators in it.
    pub fn depths(&self) -> impl Iterator<Item = usize> {
        self.terms.values().flat_map(Affine::depths)
    }

    /// The strides that multiply an iterator, but for 1.
    pub fn strides(&self) -> impl Iterator<Item = &Stride> {
        let varying = self.terms.iter().filter(|(_, term)| !term.is_invariant());
        (varying.map(|(stride, _)| stride)).filter(|stride| !stride.is_empty())
    }

    /// `self + factor * other`
    pub fn plus(self, factor: i64, other: &Self) -> Option<Self> {
        (other.terms.iter()).try_fold(self, |sum, (stride, term)| {
            sum.plus_term(stride.clone(), &term.times(factor)?)
        })
    }

    pub fn plus_term(mut self, stride: Stride, term: &Affine) -> Option<Self> {
        let sum = self.terms.remove(&stride).unwrap_or_default();
        let sum = sum.plus(1, term)?;
        if sum != 0.into() {
            self.terms.insert(stride, sum);
        }
        Some(self)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for (own_stride, own) in &self.terms {
            for (stride, term) in &other.terms {
                let mut stride = [&own_stride[..], stride].concat();
                let mut rest = Affine::from(1);
                for factor in [own, term] {
                    let factor = absorb(&mut stride, factor)?;
                    rest = match rest.as_constant() {
                        Some(constant) => factor.times(constant)?,
                        None => rest.times(factor.as_constant()?)?,
                    };
                }
                stride.sort();
                product = match &stride[..] {
                    [only] if rest.is_invariant() => {
                        product.plus_term(vec![], &only.times(rest.as_constant()?)?)?
                    }
                    _ if stride.len() > MAX_FACTORS => return None,
                    _ => product.plus_term(stride, &rest)?,
                };
            }
        }
        Some(product)
    }
}

/// The factors of `stride` that `divisor` lacks, if it has no others.
pub(super) fn quotient(stride: &Stride, divisor: &Stride) -> Option<Stride> {
    let mut rest = stride.clone();
    for factor in divisor {
        rest.remove(rest.iter().position(|own| own == factor)?);
    }
    Some(rest)
}

/// Moves what is a run-time size in `factor` to `stride`, and returns the rest.
fn absorb(stride: &mut Stride, factor: &Affine) -> Option<Affine> {
    let Some((_, leading)) = factor.terms().next().filter(|_| factor.is_invariant()) else {
        return Some(factor.clone());
    };
    let is_negated = leading < 0 && factor.terms().all(|(_, coefficient)| coefficient < 0);
    let content = factor.content() * if is_negated { -1 } else { 1 };
    stride.push(factor.exact_quotient(content)?);
    Some(content.into())
}

#[cfg(test)]
mod tests {
    use super::super::expr::Atom;
    use super::*;

    fn param(number: usize) -> Polynomial {
        Affine::from(Atom::Param(number)).into()
    }

    #[test]
    fn the_order_of_factors_does_not_matter() {
        let i = Polynomial::from(Affine::iterator(0));
        let one = i.times(&param(0)).unwrap().times(&param(1));
        assert_eq!(one, param(1).times(&param(0)).unwrap().times(&i));
        assert_eq!(one.unwrap().strides().count(), 1);
        assert_eq!(i.times(&i), None);
    }

    #[test]
    fn a_multiple_of_a_size_is_affine() {
        let thrice = param(0).times(&Affine::from(-3).into()).unwrap();
        assert_eq!(thrice.as_affine(), Affine::from(Atom::Param(0)).times(-3));
    }
}
