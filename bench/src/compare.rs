//! Judges a buffer against the one that is wanted.

use crate::Scalar;

/// The largest error, relative to the element or to the root mean square of those that
/// changed from `before`, whichever is larger. Integers must be equal, and a NaN or an infinity
/// never passes.
pub fn largest_error(
    element: Scalar,
    [before, got, wanted]: [&[u8]; 3],
    tolerance: f64,
) -> Result<f64, String> {
    if got == before && wanted == before {
        return Ok(0.0);
    }
    let positions = 0..wanted.len() / element.size();
    let float = |buffer, position| element.decode(element.read(buffer, position));
    if element.as_float().is_none() {
        return match positions
            .into_iter()
            .find(|&at| element.read(got, at) != element.read(wanted, at))
        {
            Some(at) => Err(format!(
                "element {at} is {:#x}, not {:#x}",
                element.read(got, at),
                element.read(wanted, at)
            )),
            None => Ok(0.0),
        };
    }
    if let Some(at) = positions.clone().find(|&at| !float(wanted, at).is_finite()) {
        return Err(format!(
            "the wanted element {at} is {}, so nothing can be concluded",
            float(wanted, at)
        ));
    }
    let changed = positions
        .clone()
        .filter(|&at| float(wanted, at) != float(before, at));
    let scale = root_mean_square(changed.map(|at| float(wanted, at))).max(f64::MIN_POSITIVE);
    positions.into_iter().try_fold(0.0, |largest: f64, at| {
        let (got, wanted) = (float(got, at), float(wanted, at));
        let error = (got - wanted).abs() / wanted.abs().max(scale);
        if error <= tolerance {
            Ok(largest.max(error))
        } else {
            Err(format!(
                "element {at} is {got:?}, not {wanted:?} (tolerance {tolerance:.1e})"
            ))
        }
    })
}

/// Squares are taken relative to the peak, so that they cannot overflow.
fn root_mean_square(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let (count, peak) = values
        .clone()
        .fold((0_usize, f64::MIN_POSITIVE), |(count, peak), value| {
            (count + 1, peak.max(value.abs()))
        });
    let squares: f64 = values.map(|value| (value / peak).powi(2)).sum();
    peak * (squares / count.max(1) as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(got: [f64; 2], wanted: [f64; 2]) -> Result<f64, String> {
        let [got, wanted] = [got, wanted].map(|values| values.map(f64::to_le_bytes).concat());
        largest_error(
            Scalar::Float(crate::Float::F64),
            [&[0; 16], &got, &wanted],
            1e-12,
        )
    }

    #[test]
    fn only_rounding_passes() {
        assert_eq!(check([0.0, 0.0], [0.0, 0.0]), Ok(0.0));
        assert_eq!(check([1e-14, 1.0], [0.0, 1.0]), Ok(1e-14));
        assert_eq!(
            check([1.0, 2.5], [1.0, 2.0]).unwrap_err(),
            "element 1 is 2.5, not 2.0 (tolerance 1.0e-12)"
        );
        assert!(check([1e300, 2e300], [1e300, 1e300]).is_err());
        assert!(check([f64::NAN, 1.0], [1.0, 1.0]).is_err());
        assert!(check([f64::INFINITY, 1.0], [f64::INFINITY, 1.0]).is_err());
        assert!(
            largest_error(
                Scalar::Integer { bits: 8 },
                [&[0, 0], &[1, 2], &[1, 3]],
                0.0
            )
            .is_err()
        );
    }
}
