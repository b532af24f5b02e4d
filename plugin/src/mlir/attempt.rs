//! A nest as loops of `scf` on memrefs.

use super::conditions::Condition;
use super::writer::{Input, Writer, location, name_of, type_of};
use crate::llvm::{Fact, Value};
use crate::nest::{Access, Node, Range, Result, Shape};
use crate::polynomial::{Atom, Polynomial};

pub fn body(mut w: Writer, body: &[Node], live_out: &[Value]) -> Result<String> {
    w.nodes(body, &[])?;
    let mut results = vec![w.op("arith.constant true")];
    results.extend(w.values(live_out)?);
    w.end("return", &results, &w.result_types());
    Ok(w.text)
}

fn types_of(values: &[Value]) -> Result<Vec<String>> {
    values.iter().map(|&own| type_of(own)).collect()
}

impl Writer<'_, '_> {
    fn values(&mut self, values: &[Value]) -> Result<Vec<String>> {
        values.iter().map(|&own| self.value(own)).collect()
    }

    fn bind_all(&mut self, values: &[Value], names: &[String]) {
        for (&value, name) in values.iter().zip(names) {
            self.bind(Input::Value(value), name);
        }
    }

    /// The branches around them have made sure that each of `positive` is.
    fn nodes(&mut self, nodes: &[Node], positive: &[Polynomial]) -> Result<()> {
        for (position, node) in nodes.iter().enumerate() {
            let done = Vec::from_iter(&nodes[..=position]);
            match node {
                &Node::Effect(load) if self.nest.is_row(load) => {}
                &Node::Effect(start) if start.is("llvm.lifetime.start") => {
                    if let Some(number) = self
                        .nest
                        .arrays
                        .iter()
                        .position(|own| own.base == start.operand(0))
                    {
                        self.line(format_args!(
                            "%array{number} = memref.alloca() : {}{}",
                            self.memref_type(number),
                            self.name_location(start.operand(0))
                        ));
                    }
                }
                &Node::Effect(effect) => self.effect(effect)?,
                &Node::Unlikely(test) => {
                    let test = self.value(test)?;
                    let holds = self.not(&test);
                    self.line(format_args!(
                        "cf.assert {holds}, \"a complex product is not a number\""
                    ));
                }
                Node::Bind(pairs) => {
                    let (phis, values): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
                    let names = self.values(&values)?;
                    self.bind_all(&phis, &names);
                }
                Node::If {
                    test, arms, phis, ..
                } => {
                    let Condition {
                        name: holds,
                        margin,
                        ..
                    } = self.branch_condition(node)?;
                    let (held, phis) = self.part_by_holder(&done, phis);
                    let (phis, types) = (&phis, types_of(&phis)?);
                    let results = self.op_with(
                        phis.len(),
                        format_args!("scf.if {holds} -> ({}) {{", types.join(", ")),
                    );
                    let known = [[positive, margin.as_slice()].concat(), positive.to_vec()];
                    let is_idle = |own: &Node| matches!(own, Node::Bind(pairs) if pairs.is_empty());
                    for (side, arm) in arms
                        .iter()
                        .enumerate()
                        .filter(|(side, arm)| *side == 0 || !arm.iter().all(is_idle))
                    {
                        if side == 1 {
                            self.line("} else {");
                        }
                        self.region(|w| {
                            w.nodes(arm, &known[side])?;
                            w.values(phis)
                                .map(|values| w.end("scf.yield", &values, &types))
                        })?;
                    }
                    self.line(format_args!("}}{}", location(*test)));
                    self.bind_all(phis, &results);
                    self.reload(held)?;
                }
                Node::Loop(number, body) => self.whole_loop((*number, node), body, positive)?,
            }
        }
        Ok(())
    }

    fn element(&mut self, access: &Access) -> Result<String> {
        let subscripts = self.integers(&access.subscripts)?.join(", ");
        Ok(format!(
            "%array{}[{subscripts}] : {}{}",
            access.array,
            self.memref_type(access.array),
            location(access.by)
        ))
    }

    fn load(&mut self, by: Value) -> Result<Option<String>> {
        let Some(access) = self.nest.access(by, false).cloned() else {
            return Ok(None);
        };
        let element = self.element(&access)?;
        Ok(Some(self.op(format_args!("memref.load {element}"))))
    }

    /// Those of `values` that an element holds after `nodes`, and the others.
    fn part_by_holder(
        &mut self,
        nodes: &[&Node],
        values: &[Value],
    ) -> (Vec<(Value, Access)>, Vec<Value>) {
        let held = Vec::from_iter(
            values
                .iter()
                .filter_map(|&own| Some((own, self.nest.holder(nodes, own)?))),
        );
        let others = values
            .iter()
            .copied()
            .filter(|&own| held.iter().all(|other| other.0 != own))
            .collect();
        (held, others)
    }

    fn reload(&mut self, held: Vec<(Value, Access)>) -> Result<()> {
        for (value, access) in held {
            let element = self.element(&access)?;
            let name = self.op(format_args!("memref.load {element}"));
            self.bind(Input::Value(value), &name);
        }
        Ok(())
    }

    fn effect(&mut self, effect: Value) -> Result<()> {
        let Some(store) = self.nest.access(effect, true).cloned() else {
            let name = self.load(effect)?.map_or_else(|| self.call(effect), Ok)?;
            self.bind(Input::Value(effect), &name);
            return Ok(());
        };
        let write = |w: &mut Self| {
            let stored = match w.load(effect)? {
                Some(copied) => copied,
                None if effect.is("store") => w.value(effect.operand(0))?,
                None if effect.is("insertelement") || store.ty.width() == Some(8) => {
                    w.value(effect.operand(1))?
                }
                None => w.zero(&name_of(store.ty).unwrap_or_default()),
            };
            w.element(&store)
                .map(|element| w.line(format_args!("memref.store {stored}, {element}")))
        };
        let Some(number) = store.counter else {
            return write(self);
        };
        let (head, counter) = self.head(number)?;
        self.line(format_args!("{head} {{"));
        self.region(|w| {
            w.bind(Input::Integer(Atom::Counter(number).into()), &counter);
            write(w)
        })?;
        self.line(format_args!("}}{}", location(effect)));
        Ok(())
    }

    /// Of a function of `math.h`. If that would set `errno`, the source's loops run.
    fn call(&mut self, call: Value) -> Result<String> {
        let ty = type_of(call)?;
        let result = self.operation(call, &ty)?;
        let holds = self.spares_errno(call, &result, &ty)?;
        self.line(format_args!(
            "cf.assert {holds}, \"errno would be set\"{}",
            location(call)
        ));
        Ok(result)
    }

    /// The start of an `scf.for`, and the name of its counter.
    fn head(&mut self, number: usize) -> Result<(String, String)> {
        let Range { lower, upper } = self.nest.ranges[&number].clone();
        let (names, counter) = (self.integers(&[lower, upper, 1.into()])?, self.fresh());
        Ok((
            format!(
                "scf.for {counter} = {} to {} step {}",
                names[0], names[1], names[2]
            ),
            counter,
        ))
    }

    /// Whether `value`, of a loop, follows from its counter and from what is outside it.
    fn can_be_recomputed(&mut self, number: usize, value: Value, depth: usize) -> bool {
        let value = self.nest.resolve(value);
        match value.operation() {
            _ if !self.nest.loops.defines(number, value) || self.nest.is_invariant(value) => true,
            "phi" => {
                self.nest.loops.header(number).phis().contains(&value)
                    && self.nest.is_induction(value)
            }
            _ => {
                depth > 0
                    && value.has(Fact::Pure)
                    && value
                        .operands()
                        .into_iter()
                        .all(|own| self.can_be_recomputed(number, own, depth - 1))
            }
        }
    }

    /// The source's loop runs once, whatever its bounds.
    fn require_an_iteration(
        &mut self,
        number: usize,
        range: &Range,
        positive: &[Polynomial],
    ) -> Result<()> {
        if range.length().is_invariant() {
            self.nest.assumptions.insert(range.length() - 1);
        } else if !positive.contains(&range.length()) && !self.nest.never_empty.contains(&number) {
            let ends = self.integers(&[range.lower.clone(), range.upper.clone()])?;
            let runs = self.compare(&ends[0], "slt", &ends[1], "index");
            self.line(format_args!(
                "cf.assert {runs}, \"a loop starts past its bound\""
            ));
        }
        Ok(())
    }

    fn whole_loop(
        &mut self,
        (number, node): (usize, &Node),
        body: &[Node],
        positive: &[Polynomial],
    ) -> Result<()> {
        const MAX_RECOMPUTED_DEPTH: usize = 6;
        let (shape, range) = (
            self.nest.shapes[&number],
            self.nest.ranges.get(&number).cloned(),
        );
        let (outer_place, place) = (self.place.clone(), location(shape.latch.terminator()));
        if !place.is_empty() {
            self.place = place;
        }
        let mut phis = self.nest.loops.header(number).phis();
        phis.retain(|&phi| !self.nest.is_induction(phi));
        let (loaded, carried): (Vec<_>, Vec<_>) = phis
            .into_iter()
            .partition(|&phi| self.nest.access(phi, false).is_some());
        let mut firsts = self.values(&Vec::from_iter(
            carried.iter().map(|phi| phi.coming_from(shape.entry)),
        ))?;
        let mut yielded = Vec::from_iter(
            carried
                .iter()
                .map(|phi| self.nest.resolve(phi.coming_from(shape.latch))),
        );
        let mut needed = Vec::from_iter(
            self.nest
                .live_out(Some(number))
                .into_iter()
                .map(|own| self.nest.resolve(own)),
        );
        needed.retain(|own| !yielded.contains(own));
        let (held, needed) = self.part_by_holder(&[node], &needed);
        for value in needed {
            if !yielded.contains(&value)
                && !self.can_be_recomputed(number, value, MAX_RECOMPUTED_DEPTH)
            {
                yielded.push(value);
                firsts.push(self.zero(&type_of(value)?));
            }
        }

        let counter = Input::Integer(Atom::Counter(number).into());
        let iteration = |w: &mut Self, own: &str, arguments: &[String]| {
            w.bind(counter.clone(), own);
            w.bind_all(&carried, arguments);
            for &phi in &loaded {
                let name = w.load(phi)?;
                w.bind_all(&[phi], name.as_slice());
            }
            w.nodes(body, positive)?;
            w.values(&yielded)
        };
        let types = types_of(&yielded)?;
        let (results, last) = match range {
            Some(range) => {
                self.require_an_iteration(number, &range, positive)?;
                (
                    self.for_loop(number, (&firsts, &types), iteration)?,
                    self.integer(&(range.upper - 1))?,
                )
            }
            None => self.while_loop(number, (&firsts, &types), iteration)?,
        };
        for (&value, name) in yielded.iter().zip(&results) {
            if self.nest.loops.defines(number, value) {
                self.bind(Input::Value(value), name);
            }
        }
        self.bind(counter, &last);
        self.reload(held)?;
        self.place = outer_place;
        Ok(())
    }

    /// Names for the values that a loop carries, and the text that starts them from `firsts`.
    fn carried(&mut self, firsts: &[String]) -> (Vec<String>, String) {
        let arguments = Vec::from_iter(firsts.iter().map(|_| self.fresh()));
        let pairs = Vec::from_iter(
            arguments
                .iter()
                .zip(firsts)
                .map(|(own, first)| format!("{own} = {first}")),
        );
        (arguments, pairs.join(", "))
    }

    /// `iteration` is given the counter and what is carried, and gives that for the next one.
    fn for_loop(
        &mut self,
        number: usize,
        (firsts, types): (&[String], &[String]),
        iteration: impl Iteration<Self>,
    ) -> Result<Vec<String>> {
        let ((head, counter), (arguments, pairs)) = (self.head(number)?, self.carried(firsts));
        let carries = if types.is_empty() {
            String::new()
        } else {
            format!(" iter_args({pairs}) -> ({})", types.join(", "))
        };
        let results = self.op_with(types.len(), format_args!("{head}{carries} {{"));
        self.region(|w| {
            iteration(w, &counter, &arguments).map(|values| w.end("scf.yield", &values, types))
        })?;
        self.line(if self.nest.is_parallel(number) {
            "} {polyacc.parallel}"
        } else {
            "}"
        });
        Ok(results)
    }

    /// Also returns the last value of the counter, which it carries last.
    fn while_loop(
        &mut self,
        number: usize,
        (firsts, types): (&[String], &[String]),
        iteration: impl Iteration<Self>,
    ) -> Result<(Vec<String>, String)> {
        let Shape {
            test, goes_on_if, ..
        } = self.nest.shapes[&number];
        let ends = self.integers(&[self.nest.whiles[&number].clone(), 1.into()])?;
        let ((arguments, pairs), types) = (
            self.carried(&[firsts, &ends[..1]].concat()),
            [types, &["index".into()]].concat(),
        );
        let mut results = self.op_with(
            types.len(),
            format_args!("scf.while ({pairs}) : ({0}) -> ({0}) {{", types.join(", ")),
        );
        self.region(|w| {
            let counter = &arguments[firsts.len()];
            let (mut values, test) = (iteration(w, counter, &arguments)?, w.value(test)?);
            values.push(w.binary("addi", counter, &ends[1], "index"));
            let goes_on = if goes_on_if { test } else { w.not(&test) };
            w.end(&format!("scf.condition({goes_on})"), &values, &types);
            Ok(())
        })?;
        let passed = Vec::from_iter(types.iter().map(|_| self.fresh()));
        let declared = Vec::from_iter(
            passed
                .iter()
                .zip(&types)
                .map(|(name, ty)| format!("{name}: {ty}")),
        );
        self.line(format_args!(
            "}} do {{ ^next({}):",
            declared.join(", ") + " loc(unknown)"
        ));
        self.region(|w| w.end("scf.yield", &passed, &types));
        self.line("}");
        let end = results.pop().expect("the counter is one");
        Ok((results, self.binary("subi", &end, &ends[1], "index")))
    }
}

trait Iteration<W>: FnOnce(&mut W, &str, &[String]) -> Result<Vec<String>> {}
impl<W, T: FnOnce(&mut W, &str, &[String]) -> Result<Vec<String>>> Iteration<W> for T {}
