//! Compares two answers: every byte of every argument's buffer, and every result.
//!
//! A float's error is relative to its own size, or to the median size of the elements written in
//! its array where that is larger, since an element near zero is usually what a cancellation left.

use polyacc_call::abi::Scalar;
use polyacc_launcher::Value;

use super::tolerance::Tolerance;
use crate::signature::Signature;

/// The reference's arguments and results, and how closely each must be met.
pub(super) struct Expected(Vec<Part>);

struct Part {
    value: Value,
    /// The size below which errors are no longer relative.
    scale: f64,
    /// Zero asks for the same bits.
    limit: f64,
    is_written: bool,
}

#[derive(Default)]
pub(super) struct Comparison {
    /// The largest error of a float that has a tolerance.
    pub largest_error: f64,
    /// The largest share of its tolerance that an element uses. Infinite where bits had to be equal.
    pub strain: f64,
    /// The first difference beyond the tolerance.
    pub mismatch: Option<String>,
}

impl Expected {
    /// Takes the reference's `answer` to `arguments`, or says why it is of no use.
    pub fn new(
        signature: &Signature,
        arguments: &[Value],
        answer: Vec<Value>,
        tolerance: Tolerance,
        iterations: u64,
    ) -> Result<Self, String> {
        let mut written_in_all = 0;
        let mut parts = Vec::new();
        for (index, (parameter, value)) in signature.parameters().zip(answer).enumerate() {
            let written = written(parameter.element.part(), arguments.get(index), &value);
            written_in_all += written.len();
            let mut part = Part {
                value,
                scale: 0.0,
                limit: 0.0,
                is_written: !written.is_empty(),
            };
            if let Some(float) = parameter.element.as_float() {
                let sizes: Vec<_> = written
                    .into_iter()
                    .map(|bits| float.decode(bits).abs())
                    .collect();
                if !sizes.iter().all(|size| size.is_finite()) {
                    let name = name(signature, index);
                    return Err(format!(
                        "the reference is not finite on any input tried ({name})"
                    ));
                }
                part.scale = median_of_nonzero(sizes);
            }
            parts.push(part);
        }
        if written_in_all == 0 {
            return Err("the function changes no argument and returns nothing".into());
        }
        // An array that the reference leaves alone must be left alone to the bit.
        for (parameter, part) in signature.parameters().zip(&mut parts) {
            if let Some(float) = parameter.element.as_float().filter(|_| part.is_written) {
                part.limit = tolerance.limit(float, iterations as f64 / written_in_all as f64);
            }
        }
        Ok(Self(parts))
    }

    /// The share of the tolerance used by what the reference wrote when given a nearby input.
    pub fn sensitivity(&self, signature: &Signature, nearby: &[Value]) -> f64 {
        let mut comparison = Comparison::default();
        for ((parameter, part), got) in signature.parameters().zip(&self.0).zip(nearby) {
            if part.is_written {
                part.compare(parameter.element, got, &mut comparison);
            }
        }
        comparison.strain
    }

    pub fn compare(&self, signature: &Signature, answer: &[Value]) -> Comparison {
        let mut comparison = Comparison::default();
        for (index, ((parameter, part), got)) in
            signature.parameters().zip(&self.0).zip(answer).enumerate()
        {
            if let Some(mismatch) = part.compare(parameter.element, got, &mut comparison) {
                comparison
                    .mismatch
                    .get_or_insert(name(signature, index) + &mismatch);
            }
        }
        comparison
    }

    pub fn describe_tolerance(&self, signature: &Signature) -> String {
        let parts = signature
            .parameters()
            .zip(&self.0)
            .filter(|(_, part)| part.limit > 0.0);
        let mut limits: Vec<_> = parts
            .map(|(parameter, part)| format!("{:.1e} for {}", part.limit, parameter.element))
            .collect();
        limits.sort();
        limits.dedup();
        if limits.is_empty() {
            return "none: every bit must be equal".into();
        }
        format!(
            "relative, {}; none for integers and for arrays that are only read",
            limits.join(" and ")
        )
    }
}

impl Part {
    /// Adds the errors of `got` to `comparison`, and describes the first that is too large.
    fn compare(&self, element: Scalar, got: &Value, comparison: &mut Comparison) -> Option<String> {
        if let (Value::Array(wanted, _), Value::Array(got, _)) = (&self.value, got)
            && wanted.sizes != got.sizes
        {
            comparison.strain = f64::INFINITY;
            return Some(format!(
                " has the sizes {:?}, not {:?}",
                got.sizes, wanted.sizes
            ));
        }
        if *got == self.value {
            return None;
        }
        let (parts, element) = (element.parts(), element.part());
        let pair = |position| {
            (
                element.read(got.bytes(), position),
                element.read(self.value.bytes(), position),
            )
        };
        let (mut first, mut count) = (None, 0);
        for position in 0..length(element, got) {
            let (got, wanted) = pair(position);
            if got == wanted {
                continue;
            }
            let mut strain = f64::INFINITY;
            if let Some(float) = element.as_float().filter(|_| self.limit > 0.0) {
                let error = self.error(float.decode(got), float.decode(wanted));
                comparison.largest_error = comparison.largest_error.max(error);
                strain = error / self.limit;
            }
            comparison.strain = comparison.strain.max(strain);
            if strain > 1.0 {
                first = first.or(Some(position));
                count += 1;
            }
        }
        let (got, wanted) = pair(first?);
        let others = if count > 1 {
            format!(", and {} more of its elements differ", count - 1)
        } else {
            String::new()
        };
        let part = [", in its real part,", ", in its imaginary part,"][first? % parts];
        let place = place(&self.value, first? / parts) + if parts > 1 { part } else { "" };
        Some(format!(
            "{place} is {}, not {}{others}",
            element.format(got),
            element.format(wanted)
        ))
    }

    fn error(&self, got: f64, wanted: f64) -> f64 {
        match got - wanted {
            0.0 => 0.0,
            difference if difference.is_nan() => f64::INFINITY,
            difference => difference.abs() / wanted.abs().max(self.scale),
        }
    }
}

fn length(element: Scalar, value: &Value) -> usize {
    match value {
        Value::Scalar(_) => 1,
        Value::Complex(bytes) | Value::Array(_, bytes) => bytes.len() / element.size(),
    }
}

/// The bits of the elements of `after` that differ from those of `before`. A result has no before.
fn written(element: Scalar, before: Option<&Value>, after: &Value) -> Vec<u64> {
    if before == Some(after) {
        return Vec::new();
    }
    let changed = |position| {
        let bits = element.read(after.bytes(), position);
        before
            .is_none_or(|before| element.read(before.bytes(), position) != bits)
            .then_some(bits)
    };
    (0..length(element, after)).filter_map(changed).collect()
}

fn median_of_nonzero(mut sizes: Vec<f64>) -> f64 {
    sizes.retain(|&size| size > 0.0);
    match sizes.len() {
        0 => 0.0,
        count => *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    }
}

fn name(signature: &Signature, index: usize) -> String {
    match index.checked_sub(signature.arguments.len()) {
        None => format!("argument {index}"),
        Some(result) => format!("result {result}"),
    }
}

/// The subscripts of the element at `position` of the buffer.
fn place(value: &Value, position: usize) -> String {
    let Value::Array(layout, _) = value else {
        return String::new();
    };
    let mut place = format!(" between its elements, at offset {position},");
    layout.for_each(|subscripts, here| {
        if here == position as i64 {
            place = format!(" at {subscripts:?}");
        }
    });
    place
}

#[cfg(test)]
mod tests {
    use polyacc_launcher::Layout;

    use super::*;
    use polyacc_call::abi::{Float, Parameter, Shape};

    const RELATIVE: Tolerance = Tolerance::Relative { widened: None };

    /// Two elements with a gap between them.
    fn array(buffer: [f64; 3]) -> Value {
        let layout = Layout {
            offset: 0,
            sizes: vec![2],
            strides: vec![2],
        };
        Value::Array(
            layout,
            buffer
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        )
    }

    /// The mismatch of `got`, for a function that reads one array, writes another, and returns 7.
    fn check(tolerance: Tolerance, got: ([f64; 3], [f64; 3], u64)) -> Option<String> {
        let floats = Parameter {
            element: Scalar::Float(Float::F64),
            shape: Some(Shape {
                sizes: vec![None],
                strided: None,
            }),
        };
        let integer = Parameter {
            element: Scalar::Integer { bits: 32 },
            shape: None,
        };
        let signature = Signature {
            arguments: vec![floats.clone(), floats],
            results: vec![integer],
        };
        let values = |(read, written, result): (_, _, u64)| {
            vec![
                array(read),
                array(written),
                Value::Scalar(result.to_le_bytes()),
            ]
        };
        let arguments = [array([1.0; 3]), array([1.0; 3])];
        let answer = values(([1.0; 3], [2.0, 1.0, 4.0], 7));
        let expected = Expected::new(&signature, &arguments, answer, tolerance, 2).unwrap();
        expected.compare(&signature, &values(got)).mismatch
    }

    #[test]
    fn rounding_is_tolerated_unless_bits_must_be_equal() {
        let rounded = ([1.0; 3], [2.0, 1.0, 4.0_f64.next_up()], 7);
        assert_eq!(check(RELATIVE, rounded), None);
        assert!(check(Tolerance::Exact, rounded).is_some());
    }

    #[test]
    fn each_kind_of_wrong_answer_is_found_and_placed() {
        let cases = [
            (
                ([1.0; 3], [2.0, 1.0, 4.000000001], 7),
                "argument 1 at [1] is 4.000000001, not 4.0",
            ),
            (
                ([1.0; 3], [f64::NAN, 1.0, 4.0], 7),
                "argument 1 at [0] is NaN, not 2.0",
            ),
            (
                ([1.0; 3], [2.0, 0.0, 4.0], 7),
                "argument 1 between its elements, at offset 1, is 0.0, not 1.0",
            ),
            (
                ([1.0_f64.next_up(), 1.0, 1.0], [2.0, 1.0, 4.0], 7),
                "argument 0 at [0] is 1.0000000000000002, not 1.0",
            ),
            (([1.0; 3], [2.0, 1.0, 4.0], 8), "result 0 is 8, not 7"),
        ];
        for (got, message) in cases {
            assert_eq!(check(RELATIVE, got).as_deref(), Some(message));
        }
    }
}
