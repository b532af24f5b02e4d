//! Adds the time model's figures for one call to the explanations.

use polyacc_lowering::estimates::{Arguments, Formulas};

use super::ScopExplanation;
use crate::error::Result;
use crate::request::shape;
use crate::{Card, Request};

/// `formulas` has one for each of `scops`, or none. The arguments must fit one of their functions.
pub(super) fn add(
    scops: &mut [ScopExplanation],
    formulas: &[Formulas],
    request: &Request,
    card: Card,
) -> Result<()> {
    let rates = card.rates()?;
    let (mut misfit, mut has_fitted) = (None, false);
    for (scop, formulas) in scops.iter_mut().zip(formulas) {
        let is_meant = (request.entry.as_ref()).is_none_or(|name| *name == formulas.function);
        let arguments = match is_meant.then(|| arguments(request, formulas)) {
            Some(Ok(arguments)) => {
                has_fitted = true;
                arguments
            }
            other => {
                misfit = misfit.or(other.and_then(Result::err));
                Arguments::new()
            }
        };
        match formulas.estimate(&arguments, &card.to_string(), &rates) {
            Some((estimate, kernels)) => {
                scop.estimate = Some(estimate);
                for (kernel, own) in scop.kernels.iter_mut().zip(kernels) {
                    kernel.estimate = Some(own);
                }
            }
            None => {
                let each = scop.parameters.iter().zip(formulas.parameters(&arguments));
                let unknown = each.filter(|(_, value)| value.is_none());
                scop.unknown_sizes = unknown.map(|(own, _)| own.name.clone()).collect();
            }
        }
    }
    misfit.filter(|_| !has_fitted).map_or(Ok(()), Err)
}

fn arguments(request: &Request, formulas: &Formulas) -> Result<Arguments> {
    request.read(&formulas.signature, |sizes, text| match sizes {
        Some(sizes) => shape(sizes, text).map(Some),
        None => match (text.parse(), text.parse::<f64>()) {
            (Ok(integer), _) => Ok(Some(vec![integer])),
            // No size depends on a float.
            (_, Ok(_)) => Ok(None),
            _ => Err(format!("it is a scalar, and '{text}' is not a number")),
        },
    })
}
