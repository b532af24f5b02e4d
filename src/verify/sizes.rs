//! Finds integer arguments and array sizes that a function's accesses allow.
//!
//! Nothing is read from names. Any integer may be a size, so all get distinct odd values, from a
//! ladder that is descended until the probe finds no fault and not too much work. Arrays grow to
//! what the probe demands.

use polyacc_call::abi::{Scalar, Shape};
use polyacc_launcher::{Call, Check, Demand, Reply};

use super::input::{self, Argument, Floats, Input, Integers};
use super::probe::Probe;
use crate::error::Result;
use crate::request::Fixed;
use crate::signature::Signature;

/// Sizes from `first` up, `step` apart.
#[derive(Clone, Copy)]
struct Rung {
    first: i64,
    step: i64,
}

const fn rung(first: i64, step: i64) -> Rung {
    Rung { first, step }
}

/// The upper rungs lie just past common sizes of tiles and blocks. The last ones are for functions
/// that insist on equal or on even sizes.
#[rustfmt::skip]
const LADDER: [Rung; 12] = [
    rung(263, 2), rung(131, 2), rung(67, 2), rung(37, 2), rung(19, 2), rung(11, 2), rung(5, 2),
    rung(3, 1), rung(32, 0), rung(8, 0), rung(2, 0), rung(1, 0),
];
/// Where the ladder starts when the work is large whatever is chosen.
const MODEST_SIZE: i64 = 37;

/// Later ranges suit arrays that hold divisors, shifts or subscripts.
const INTEGER_RANGES: [Integers; 4] = [(-9, 22), (1, 15), (1, 3), (0, 1)];

/// The elements by which a dimension exceeds what is touched, where the function allows it.
const MARGIN: i64 = 3;
const GROWTH_ROUNDS: usize = 20;

/// How large an input may be.
#[derive(Clone, Copy, PartialEq)]
struct Budget {
    iterations: u64,
    elements: i64,
}

/// About a second on the emulator.
const QUICK: Budget = Budget {
    iterations: 3_000_000,
    elements: 4_000_000,
};
/// For sizes that the user or the types dictate. Several copies of the arrays must fit in memory.
const AMPLE: Budget = Budget {
    iterations: u64::MAX,
    elements: 1 << 28,
};

/// How the free sizes relate to their positions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Ascending,
    Descending,
    /// Ascending from the largest integer that the user fixed.
    AboveFixed,
}

/// An input on which the probe found nothing wrong.
pub(super) struct Fit {
    pub input: Input,
    pub iterations: u64,
}

enum Misfit {
    TooLarge,
    Fault(String),
}

pub(super) struct Sizer<'a> {
    pub signature: &'a Signature,
    pub fixed: &'a Fixed,
    pub probe: Probe<'a>,
}

impl Sizer<'_> {
    /// The orders that give different inputs.
    pub fn orders(&self) -> Vec<Order> {
        let mut orders = vec![Order::Ascending, Order::Descending, Order::AboveFixed];
        let first = |order| self.draft(LADDER[0], order, Floats::Signed, INTEGER_RANGES[0]);
        orders
            .retain(|&order| order == Order::Ascending || first(order) != first(Order::Ascending));
        orders
    }

    /// An input that fits, or the reason why there is none.
    pub fn fit(&self, order: Order, floats: Floats) -> Result<Result<Fit, String>> {
        let budgets = if self.fixed_integers().is_empty() && self.fixed.shapes.is_empty() {
            &[QUICK, AMPLE][..]
        } else {
            &[AMPLE]
        };
        let has_integers = input::makes_up(self.signature, &self.fixed.arrays, |element| {
            element.as_float().is_none()
        });
        let ranges = if has_integers {
            &INTEGER_RANGES[..]
        } else {
            &INTEGER_RANGES[..1]
        };
        let mut first_fault = None;
        for &budget in budgets {
            let mut tried = Vec::new();
            let mut too_large = false;
            for &rung in LADDER
                .iter()
                .filter(|rung| budget == QUICK || rung.first <= MODEST_SIZE)
            {
                let cramped = first_fault.is_some();
                for &integers in ranges {
                    let draft = self.draft(rung, order, floats, integers);
                    if tried.contains(&draft) {
                        continue;
                    }
                    tried.push(draft.clone());
                    match self.settle(draft, budget)? {
                        Ok(fit) if cramped && rung.step > 0 => return self.enlarge(fit).map(Ok),
                        Ok(fit) => return Ok(Ok(fit)),
                        Err(Misfit::Fault(reason)) => first_fault = first_fault.or(Some(reason)),
                        Err(Misfit::TooLarge) => {
                            too_large = true;
                            break;
                        }
                    }
                }
            }
            if !too_large {
                break;
            }
        }
        Ok(Err(match first_fault {
            Some(reason) => format!("the function is undefined on every input tried: {reason}"),
            None => format!("the arrays would have over {} elements", AMPLE.elements),
        }))
    }

    fn fixed_integers(&self) -> Vec<i64> {
        let is_integer = |position: usize| {
            self.signature.arguments[position]
                .element
                .as_float()
                .is_none()
        };
        let integers = self
            .fixed
            .scalars
            .iter()
            .filter(|(position, _)| is_integer(**position));
        integers.map(|(_, &bits)| bits as i64).collect()
    }

    /// The positions of the integer arguments that are ours to choose.
    fn free_integers(&self) -> Vec<usize> {
        let is_free = |&position: &usize| {
            let argument = &self.signature.arguments[position];
            !self.fixed.scalars.contains_key(&position)
                && argument.shape.is_none()
                && argument.element.as_float().is_none()
        };
        (0..self.signature.arguments.len())
            .filter(is_free)
            .collect()
    }

    /// The input to start from: integers from `rung`, and dynamic dimensions just above them.
    fn draft(&self, rung: Rung, order: Order, floats: Floats, integers: Integers) -> Input {
        const DISTINCT_DIMENSIONS: usize = 4;
        let fixed = self.fixed_integers();
        let values = |first: i64| {
            let values = (0..).map(move |index| first + index * rung.step);
            values.filter(|value| rung.step == 0 || !fixed.contains(value))
        };
        let count = self.free_integers().len();
        let above = fixed
            .iter()
            .max()
            .filter(|&&most| order == Order::AboveFixed && most < i32::MAX.into());
        let mut scalars: Vec<_> = values(above.map_or(rung.first, |most| (most + 1) | 1))
            .take(count)
            .collect();
        let mut dimensions: Vec<_> = values(rung.first)
            .skip(count)
            .take(DISTINCT_DIMENSIONS)
            .collect();
        if order == Order::Descending {
            scalars.reverse();
            dimensions.reverse();
        }

        let (mut scalars, mut dimensions) = (scalars.into_iter(), dimensions.into_iter().cycle());
        let arguments = self
            .signature
            .arguments
            .iter()
            .enumerate()
            .map(|(position, argument)| {
                if let Some(sizes) = self.fixed.shapes.get(&position).cloned() {
                    return Argument::Array { sizes };
                }
                if let Some(shape) = &argument.shape {
                    let size = |(dimension, size): (usize, &Option<i64>)| {
                        size.or_else(|| Some(dimensions.next()?.min(input::room(shape, dimension))))
                    };
                    return Argument::Array {
                        sizes: shape.sizes.iter().enumerate().filter_map(size).collect(),
                    };
                }
                let bits = self
                    .fixed
                    .scalars
                    .get(&position)
                    .copied()
                    .unwrap_or_else(|| match argument.element {
                        Scalar::Float(float) | Scalar::Complex(float) => {
                            input::float_scalar(float, position)
                        }
                        integer => scalars.next().unwrap_or(1).min(integer.largest()) as u64,
                    });
                Argument::Scalar { bits }
            });
        Input {
            arguments: arguments.collect(),
            floats,
            integers,
            given: self.fixed.arrays.clone(),
        }
    }

    /// One small static dimension brings all integers down the ladder, so each tries to climb back alone.
    fn enlarge(&self, mut fit: Fit) -> Result<Fit> {
        for position in self.free_integers() {
            let largest = self.signature.arguments[position].element.largest() as u64;
            for rung in LADDER.iter().rev().filter(|rung| rung.step > 0) {
                let mut bits = rung.first as u64;
                if !matches!(fit.input.arguments[position], Argument::Scalar { bits: now } if now < bits)
                {
                    continue;
                }
                while fit.input.arguments.contains(&Argument::Scalar { bits }) {
                    bits += rung.step as u64;
                }
                let mut larger = fit.input.clone();
                larger.arguments[position] = Argument::Scalar {
                    bits: bits.min(largest),
                };
                match self.settle(larger, QUICK)? {
                    Ok(larger) => fit = larger,
                    Err(_) => break,
                }
            }
        }
        Ok(fit)
    }

    /// Grows the arrays of `draft` until its accesses fit.
    ///
    /// Where each of two arrays bounds a loop over the other, no margin is possible.
    fn settle(&self, draft: Input, budget: Budget) -> Result<Result<Fit, Misfit>> {
        let mut roomy = draft.clone();
        Ok(match self.grow(&mut roomy, budget, MARGIN)? {
            Ok(iterations) => Ok(Fit {
                input: roomy,
                iterations,
            }),
            Err(misfit) if roomy == draft => Err(misfit),
            Err(_) => {
                let mut tight = draft;
                self.grow(&mut tight, budget, 0)?.map(|iterations| Fit {
                    input: tight,
                    iterations,
                })
            }
        })
    }

    /// Returns the loop iterations of the input that `input` has become.
    fn grow(&self, input: &mut Input, budget: Budget, margin: i64) -> Result<Result<u64, Misfit>> {
        let fault = |site, what| Misfit::Fault(format!("{what} at {}", self.probe.position(site)));
        let mut last_site = 0;
        for _ in 0..GROWTH_ROUNDS {
            if input.length(self.signature) > budget.elements {
                return Ok(Err(Misfit::TooLarge));
            }
            let call = Call {
                iteration_budget: Some(budget.iterations),
                ..input.to_call(self.signature)
            };
            let demands = match self.probe.call(&call)? {
                Ok(Reply::Returned { iterations, .. }) => return Ok(Ok(iterations)),
                Ok(Reply::Resize(demands)) => demands,
                Ok(Reply::OverBudget) => return Ok(Err(Misfit::TooLarge)),
                Ok(Reply::Fault { site }) => {
                    return Ok(Err(fault(
                        site,
                        "a subscript or an operand is out of range",
                    )));
                }
                Err(crash) => return Ok(Err(Misfit::Fault(crash))),
            };
            for demand in demands {
                last_site = demand.site;
                if input.given.contains_key(&demand.argument) {
                    let what = format!(
                        "an access leaves the file's array for argument {}",
                        demand.argument
                    );
                    return Ok(Err(Misfit::Fault(format!(
                        "{what} at {}",
                        self.probe.position(demand.site)
                    ))));
                }
                let parameter = &self.signature.arguments[demand.argument];
                if let (Some(shape), Argument::Array { sizes }) =
                    (&parameter.shape, &mut input.arguments[demand.argument])
                    && meet(demand, shape, parameter.element, sizes, margin).is_none()
                {
                    return Ok(Err(fault(
                        demand.site,
                        "an access leaves an array's static shape",
                    )));
                }
            }
        }
        Ok(Err(fault(
            last_site,
            "no size of the array holds the access",
        )))
    }
}

/// Changes `sizes` as demanded, if the type allows it.
fn meet(
    demand: Demand,
    shape: &Shape,
    element: Scalar,
    sizes: &mut [i64],
    margin: i64,
) -> Option<()> {
    let (dimension, needed) = match demand.check {
        Check::Buffer => {
            let outermost = shape.sizes.iter().position(Option::is_none)?;
            let slice =
                input::lay_out(shape, sizes).strides[outermost].max(1) * element.size() as i64;
            (outermost, (demand.size - 1) / slice + 1)
        }
        _ => (demand.dimension, demand.size),
    };
    let room = input::room(shape, dimension);
    if shape.sizes[dimension].is_some() || !(0..=room).contains(&needed) {
        return None;
    }
    let size = &mut sizes[dimension];
    *size = match demand.check {
        Check::Extent => needed,
        // The call ended at this view, and those after it may reach much further.
        Check::View | Check::Buffer if margin > 0 => {
            needed.saturating_add(margin).max(size.saturating_mul(2))
        }
        _ => needed.saturating_add(margin).max(*size),
    }
    .min(room);
    Some(())
}
