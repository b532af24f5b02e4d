//! Recognises the chains that the online softmax can do in one sweep (Milakov and Gimelshein, arXiv 1805.02867).
//!
//! With `m` the maximum of `x` along a row, the terms of a sum `l` must be proportional to `exp(x - m)`, and those
//! of the second product to `exp(x - m) / l`. Then a larger `m` only scales both, and `l` can divide the result.

use std::collections::BTreeMap;

use super::chain::{Chain, Space};
use crate::analysis::reference::Element;
use crate::code::Expr;
use crate::isl::Result;
use crate::reduction::{Operator, Order};
use crate::scalar::{Function, Input, Scalar};
use crate::scop::StmtId;

/// Temporaries are replaced by what they hold, which can double an expression each time.
const MAX_NODES: usize = 512;

pub struct Softmax {
    pub maximum: StmtId,
    pub sum: StmtId,
    /// What gives the sum its first value.
    pub start: StmtId,
    /// `m` and `l`
    pub totals: [Element; 2],
}

#[derive(Clone, PartialEq)]
enum Leaf {
    Element(Element),
    Counter(Expr),
}

type Value = Scalar<Leaf>;

impl Softmax {
    pub fn find(chain: &Chain) -> Result<Option<Self>> {
        let Some(found) = Self::by_values(chain) else {
            return Ok(None);
        };
        // Every row's result is divided, so all must have terms or none.
        let (schedule, tail) = (&chain.schedule, &chain.ends[1]);
        let dims = [&tail.host[..], &chain.batch, &[chain.row]].concat();
        let rows = |statements: Vec<StmtId>| schedule.shadow(&schedule.times(statements)?, &dims);
        let (summed, all) = (rows(vec![found.sum])?, rows(tail.statements().collect())?);
        let when_any = all.intersect(&schedule.shadow(&summed, &tail.host)?)?;
        // And no term may exceed the maximum.
        let with_key = [&dims[..], &[chain.key]].concat();
        let keys = |id: StmtId| schedule.shadow(&schedule.statements[&id].times, &with_key);
        let product = tail.lone_looped_statement().map_or(found.sum, |(_, id)| id);
        let is_bounded = keys(found.sum)?
            .union(&keys(product)?)?
            .is_subset(&keys(found.maximum)?)?;
        Ok((is_bounded && when_any.is_subset(&summed)?).then_some(found))
    }

    fn by_values(chain: &Chain) -> Option<Self> {
        let (schedule, tail) = (&chain.schedule, &chain.ends[1]);
        let [maximum, sum] = Vec::from_iter(
            chain
                .of(Space::Score)
                .filter(|&id| chain.total_of(id).is_some()),
        )[..] else {
            return None;
        };
        let [(m, of_m), (l, of_l)] = [
            schedule.statements[&maximum].accumulator()?,
            schedule.statements[&sum].accumulator()?,
        ];
        let (stage, product) = tail.lone_looped_statement()?;
        let (result, _) = schedule.statements[&product].accumulator()?;
        let is_single = |own: &Element| schedule.arrays.element_bytes(own.array) == 4;
        let is_maximum = matches!(
            of_m,
            Operator::Max(Order::NanWins | Order::NanLoses | Order::Incumbent)
        );
        if !is_maximum
            || of_l != Operator::Add
            || m == l
            || ![m, l].into_iter().all(is_single)
            || schedule.arrays.element_bytes(result.array) > 4
        {
            return None;
        }

        let (mut held, mut terms, mut start) = (BTreeMap::new(), BTreeMap::new(), None);
        let before = tail.stages[..stage]
            .iter()
            .flat_map(|own| own.statements.iter().copied());
        for id in chain
            .statements
            .iter()
            .map(|&(id, _)| id)
            .chain(before)
            .chain([product])
        {
            let (scheduled, value) = (&schedule.statements[&id], value(chain, id, &held)?);
            let written = &scheduled
                .references
                .iter()
                .find(|own| own.kind.writes())?
                .element;
            let is_free = !reads(&value, m) && !reads(&value, l);
            if [maximum, sum, product].contains(&id) {
                if id == product
                    && held.get(&result.array) != Some(&Scalar::Apply(Function::Zero, Vec::new()))
                {
                    return None;
                }
                terms.insert(id, term(&value, written)?.clone());
            } else if written == m || written == l {
                let is_first = terms.is_empty() || written == l && !terms.contains_key(&sum);
                let reads_nothing = !value.reads(&|_| true);
                if !is_first
                    || !is_free
                    || written == l && (!reads_nothing || start.replace(id).is_some())
                {
                    return None;
                }
            } else if chain.ends[0]
                .lone_looped_statement()
                .is_some_and(|(_, own)| own == id)
            {
                held.remove(&written.array);
            } else {
                // What reads a total must come after it, and only scores follow the maximum as it grows.
                let is_early = reads(&value, m)
                    && (chain.space_of(written.array) != Some(Space::Score)
                        || !terms.contains_key(&maximum))
                    || reads(&value, l) && !terms.contains_key(&sum);
                if is_early || chain.space_of(written.array).is_none() && !is_free {
                    return None;
                }
                held.insert(written.array, value);
            }
        }
        // What follows the product would see the stand-ins.
        let after = tail.stages[stage + 1..]
            .iter()
            .flat_map(|own| own.statements.iter().copied());
        let is_stale = |own: &Element| {
            held.get(&own.array)
                .is_some_and(|value| reads(value, m) || reads(value, l))
        };
        let exponent = Scalar::Apply(
            Function::Subtract,
            vec![
                terms[&maximum].clone(),
                Scalar::Leaf(Leaf::Element(m.clone())),
            ],
        );
        let degree = |id| degrees(&terms[&id], &exponent, [m, l]);
        let scales =
            degree(maximum)? == [0, 0] && degree(sum)? == [1, 0] && degree(product)? == [1, -1];
        (scales && !schedule.references(after).any(|own| is_stale(&own.element))).then_some(Self {
            maximum,
            sum,
            start: start?,
            totals: [m.clone(), l.clone()],
        })
    }
}

/// What a statement writes, with the temporaries that it reads replaced by what they have `held`. A reduction
/// still reads its accumulator.
fn value(chain: &Chain, id: StmtId, held: &BTreeMap<crate::scop::ArrayId, Value>) -> Option<Value> {
    let scheduled = &chain.schedule.statements[&id];
    let has_loop = chain.total_of(id).is_some()
        || chain.ends.iter().any(|end| {
            end.lone_looped_statement()
                .is_some_and(|(_, own)| own == id)
        });
    let input = |input: &Input| match *input {
        Input::Counter(dim) => Scalar::Leaf(Leaf::Counter(scheduled.iterators[dim].clone())),
        Input::Read(position) => {
            let own = &scheduled.references[position];
            let known = held
                .get(&own.element.array)
                .filter(|_| !(has_loop && own.reduction.is_some()));
            known
                .cloned()
                .unwrap_or_else(|| Scalar::Leaf(Leaf::Element(own.element.clone())))
        }
    };
    let own = chain.schedule.scop.statements[id.0].value.as_ref()?;
    let is_direct = scheduled
        .references
        .iter()
        .all(|own| !own.element.is_indirect());
    Some(own.substitute(&input)).filter(|value| is_direct && value.size() <= MAX_NODES)
}

fn reads(value: &Value, element: &Element) -> bool {
    value.reads(&|leaf| matches!(leaf, Leaf::Element(own) if own == element))
}

/// What a reduction combines with its `accumulator`, be that by an operation or by a comparison and a choice.
fn term<'v>(value: &'v Value, accumulator: &Element) -> Option<&'v Value> {
    let Scalar::Apply(function, operands) = value else {
        return None;
    };
    let mut others = operands.iter().filter(|own| !reads(own, accumulator));
    let is_plain = operands.contains(&Scalar::Leaf(Leaf::Element(accumulator.clone())));
    others.next().filter(|_| {
        is_plain
            && others.next().is_none()
            && matches!(function, Function::Add | Function::Other(_))
    })
}

/// The powers of `exp(exponent)` and of `l` that `value` is proportional to, if it reads them in no other way.
fn degrees(value: &Value, exponent: &Value, [m, l]: [&Element; 2]) -> Option<[i32; 2]> {
    if !reads(value, m) && !reads(value, l) {
        return Some([0, 0]);
    }
    let Scalar::Apply(function, operands) = value else {
        return reads(value, l).then_some([0, 1]);
    };
    let of = |operand: usize| degrees(&operands[operand], exponent, [m, l]);
    let both = |sign: i32| {
        of(0)
            .zip(of(1))
            .map(|(left, right)| [0, 1].map(|each| left[each] + sign * right[each]))
    };
    match function {
        Function::Exp if operands[0] == *exponent => Some([1, 0]),
        Function::Convert => of(0),
        Function::Multiply => both(1),
        Function::Divide => both(-1),
        _ => None,
    }
}
