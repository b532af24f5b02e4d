//! The text of one function. A value is computed where it is first needed.

use std::collections::HashMap;
use std::fmt::Display;

use super::Signature;
use crate::llvm::{Location, Type, Value};
use crate::nest::{Array, Extent, Nest, Result, Symbol, refuse};
use crate::polynomial::{Atom, Polynomial};

/// An invariant, which the gate computes and passes on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Input {
    Value(Value),
    /// As an `index`.
    Integer(Polynomial),
}

pub struct Writer<'a, 'f> {
    pub nest: &'a mut Nest<'f>,
    pub(super) signature: &'a mut Signature,
    pub text: String,
    /// The names that each open region has given.
    scopes: Vec<HashMap<Input, String>>,
    count: usize,
    pub place: String,
    /// In the gate, the values that it takes from before the nest.
    pub live_in: Option<Vec<Value>>,
    /// Whether the source may not reach what is being written, so that it must not trap.
    pub is_speculative: bool,
}

pub fn name_of(ty: Type) -> Option<String> {
    ty.float_name()
        .map(String::from)
        .or(ty.width().map(|bits| format!("i{bits}")))
}

/// A pointer is an `i64`.
pub fn type_of(value: Value) -> Result<String> {
    name_of(value.ty()).map_or_else(
        || {
            refuse(
                value,
                "it computes with a vector, a structure or a number of over 64 bits",
            )
        },
        Ok,
    )
}

/// An MLIR string.
pub fn quoted(text: &str) -> String {
    let letter = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", String::from_iter(text.bytes().map(letter)))
}

pub fn location(value: Value) -> String {
    /// Each opens a bracket, and polyacc limits how deep those nest.
    const MAX_FRAMES: usize = 100;
    let spell = |Location { file, line, column }| format!("{}:{line}:{column}", quoted(&file));
    let frames = value.location().into_iter().chain(value.call_sites());
    (frames.take(MAX_FRAMES).map(spell))
        .reduce(|callee, caller| format!("callsite({callee} at {caller})"))
        .map_or(String::new(), |place| format!(" loc({place})"))
}

impl<'a, 'f> Writer<'a, 'f> {
    pub(super) fn new(nest: &'a mut Nest<'f>, signature: &'a mut Signature) -> Self {
        Self {
            nest,
            signature,
            text: String::new(),
            scopes: vec![HashMap::new()],
            count: 0,
            place: " loc(unknown)".into(),
            live_in: None,
            is_speculative: false,
        }
    }

    /// An operation without a location gets that of its loop.
    pub fn line(&mut self, line: impl Display) {
        let line = line.to_string();
        let place = if line.ends_with('{') || line.contains(" loc(") {
            ""
        } else {
            &self.place
        };
        self.text += &format!("{:1$}{line}{place}\n", "", 2 * self.scopes.len());
    }

    /// A location with what the source calls `value`.
    pub fn name_location(&self, value: Value) -> String {
        let user = self.nest.shapes[&self.nest.root].latch.terminator();
        value
            .source_name(user)
            .map_or(" loc(unknown)".into(), |name| {
                format!(" loc({})", quoted(&name))
            })
    }

    pub fn fresh(&mut self) -> String {
        self.count += 1;
        format!("%v{}", self.count)
    }

    /// Returns the name of its result.
    pub fn op(&mut self, text: impl Display) -> String {
        let name = self.fresh();
        self.line(format_args!("{name} = {text}"));
        name
    }

    /// Starts an operation with so many results, and returns their names.
    pub fn op_with(&mut self, results: usize, text: impl Display) -> Vec<String> {
        let names = Vec::from_iter((0..results).map(|_| self.fresh()));
        self.line(format_args!(
            "{}{}{text}",
            names.join(", "),
            if results > 0 { " = " } else { "" }
        ));
        names
    }

    /// Writes the contents of a region.
    pub fn region<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.scopes.push(HashMap::new());
        let outcome = write(self);
        self.scopes.pop();
        outcome
    }

    pub fn bind(&mut self, key: Input, name: &str) -> String {
        self.scopes
            .last_mut()
            .expect("the function is one")
            .insert(key, name.into());
        name.into()
    }

    pub fn known(&self, key: &Input) -> Option<String> {
        self.scopes
            .iter()
            .rev()
            .find_map(|scope| scope.get(key))
            .cloned()
    }

    pub fn input(&mut self, input: Input) -> String {
        let inputs = &mut self.signature.inputs;
        let position = inputs
            .iter()
            .position(|own| *own == input)
            .unwrap_or(inputs.len());
        inputs.extend((position == inputs.len()).then_some(input));
        format!("%in{position}")
    }

    pub fn zero(&mut self, ty: &str) -> String {
        self.op(format_args!(
            "arith.constant 0{} : {ty}",
            if ty.contains('f') { ".0" } else { "" }
        ))
    }

    pub fn value(&mut self, value: Value) -> Result<String> {
        let value = self.nest.resolve(value);
        let (ty, key) = (type_of(value)?, Input::Value(value));
        if let Some(name) = self.known(&key) {
            return Ok(name);
        }
        let name = match (value.as_integer(), value.as_float(), &mut self.live_in) {
            _ if value.is_undefined() => self.zero(&ty),
            (Some(integer), ..) => self.op(format_args!("arith.constant {integer} : {ty}")),
            (_, Some(float), _) if ty == "f64" => self.op(format_args!(
                "arith.constant {:#018x} : f64",
                float.to_bits()
            )),
            (_, Some(float), _) if ty == "f32" => self.op(format_args!(
                "arith.constant {:#010x} : f32",
                (float as f32).to_bits()
            )),
            (_, Some(float), _) => {
                let wide = self.op(format_args!(
                    "arith.constant {:#018x} : f64",
                    float.to_bits()
                ));
                self.op(format_args!("arith.truncf {wide} : f64 to {ty}"))
            }
            (.., Some(live_in)) if !self.nest.defines(value) => {
                let position = live_in
                    .iter()
                    .position(|&own| own == value)
                    .unwrap_or(live_in.len());
                live_in.extend((position == live_in.len()).then_some(value));
                format!("%live{position}")
            }
            (.., None) if self.nest.is_invariant(value) => self.input(key.clone()),
            _ => self.compute(value, &ty)?,
        };
        Ok(self.bind(key, &name))
    }

    /// As an `index`.
    pub fn integer(&mut self, value: &Polynomial) -> Result<String> {
        let key = Input::Integer(value.clone());
        if let Some(name) = self.known(&key) {
            return Ok(name);
        }
        let name = match Vec::from_iter(value.terms())[..] {
            [(&[atom], 1)] => self.atom(atom)?,
            [] | [(&[], _)] => self.op(format_args!("arith.constant {} : index", value.constant())),
            [(&[.., last], _)] => {
                let [one, other] =
                    [value.cofactor(&[last]), last.into()].map(|own| self.integer(&own));
                self.op(format_args!("arith.muli {}, {} : index", one?, other?))
            }
            [(atoms, _), ..] => {
                let first = value.part(|own| own == atoms);
                let [one, other] = [value.clone() - &first, first].map(|own| self.integer(&own));
                self.op(format_args!("arith.addi {}, {} : index", one?, other?))
            }
        };
        Ok(self.bind(key, &name))
    }

    pub fn integers(&mut self, values: &[Polynomial]) -> Result<Vec<String>> {
        values.iter().map(|own| self.integer(own)).collect()
    }

    fn atom(&mut self, atom: Atom) -> Result<String> {
        match self.nest.symbol(atom).cloned() {
            _ if atom.is_invariant() && self.live_in.is_none() => {
                Ok(self.input(Input::Integer(atom.into())))
            }
            Some(Symbol::Value(value)) => {
                let (name, ty) = (self.value(value)?, type_of(value)?);
                Ok(self.op(format_args!("arith.index_cast {name} : {ty} to index")))
            }
            Some(Symbol::Quotient(dividend, divisor)) => {
                let operands = self.integers(&[dividend, divisor.into()])?.join(", ");
                Ok(self.op(format_args!("arith.floordivsi {operands} : index")))
            }
            Some(Symbol::Row(_, address)) => self
                .integer(&address)
                .and_then(|own| self.announced_entry(&own)),
            Some(Symbol::Pitch { first, step, count }) => self.pitch(&first, step, &count),
            None => refuse(
                self.nest.shapes[&self.nest.root].test,
                "a counter is used where its value is not known",
            ),
        }
    }

    /// The name of a result that is `index` or has the type of both operands.
    pub fn binary(&mut self, operation: &str, one: &str, other: &str, ty: &str) -> String {
        self.op(format_args!("arith.{operation} {one}, {other} : {ty}"))
    }

    pub fn compare(&mut self, one: &str, predicate: &str, other: &str, ty: &str) -> String {
        self.op(format_args!(
            "arith.cmpi {predicate}, {one}, {other} : {ty}"
        ))
    }

    pub fn all_of(&mut self, tests: &[String]) -> String {
        let start = self.op("arith.constant true");
        tests
            .iter()
            .fold(start, |all, own| self.binary("andi", &all, own, "i1"))
    }

    pub fn not(&mut self, test: &str) -> String {
        let all_ones = self.op("arith.constant true");
        self.binary("xori", test, &all_ones, "i1")
    }

    pub fn has_affine_subscripts(&self, number: usize) -> bool {
        let own = self.nest.accesses.iter().filter(|own| own.array == number);
        !own.flat_map(|own| own.address.atoms())
            .any(|atom| !self.is_affine(atom))
    }

    pub fn is_affine(&self, atom: Atom) -> bool {
        match atom {
            Atom::Counter(number) => !self.nest.whiles.contains_key(&number),
            _ => atom.is_invariant(),
        }
    }

    /// The sizes that are constants in an array's type. An inner one is a whole row.
    pub fn static_sizes(&self, number: usize) -> Vec<Option<i64>> {
        let array = &self.nest.arrays[number];
        let row = |pair: &[Polynomial]| {
            let (outer, inner) = (pair[0].as_constant()?, pair[1].as_constant()?);
            (self.has_affine_subscripts(number) && inner > 0 && outer % inner == 0)
                .then(|| outer / inner)
        };
        [None]
            .into_iter()
            .chain(array.strides.windows(2).map(row))
            .collect()
    }

    pub fn memref_type(&self, number: usize) -> String {
        if let Array {
            extent: Extent::Local(sizes),
            ty,
            ..
        } = &self.nest.arrays[number]
        {
            return format!(
                "memref<{}{}>",
                String::from_iter(sizes.iter().map(|own| format!("{own}x"))),
                name_of(*ty).unwrap_or_default()
            );
        }
        let (array, spell) = (&self.nest.arrays[number], |own: Option<i64>| {
            own.map_or("?".into(), |own| own.to_string())
        });
        let sizes = Vec::from_iter(self.static_sizes(number).into_iter().map(spell)).join("x");
        let strides =
            Vec::from_iter(array.strides.iter().map(|own| spell(own.as_constant()))).join(", ");
        format!(
            "memref<{sizes}x{}, strided<[{strides}]>>",
            name_of(array.ty).unwrap_or_default()
        )
    }

    fn input_type(input: &Input) -> Result<String> {
        match input {
            Input::Value(value) => type_of(*value),
            Input::Integer(_) => Ok("index".into()),
        }
    }

    /// The declarations of the inputs.
    pub fn parameters(&self) -> Result<Vec<String>> {
        let declare = |(position, input): (usize, &Input)| {
            let source = match input {
                Input::Value(value) => Some(*value),
                Input::Integer(value) => {
                    match value.atoms().next().and_then(|atom| self.nest.symbol(atom)) {
                        Some(Symbol::Value(value)) => Some(*value),
                        _ => None,
                    }
                }
            };
            Ok(format!(
                "%in{position}: {}{}",
                Self::input_type(input)?,
                source.map_or(String::new(), |own| self.name_location(own))
            ))
        };
        self.signature
            .inputs
            .iter()
            .enumerate()
            .map(declare)
            .collect()
    }

    /// The inputs, each after a comma.
    pub fn arguments(&self) -> String {
        String::from_iter(
            (0..self.signature.inputs.len()).map(|position| format!(", %in{position}")),
        )
    }

    /// Likewise.
    pub fn argument_types(&self) -> Result<String> {
        self.signature
            .inputs
            .iter()
            .map(|own| Ok(format!(", {}", Self::input_type(own)?)))
            .collect()
    }

    pub fn result_types(&self) -> Vec<String> {
        [&["i1".into()], &self.signature.results[..]].concat()
    }

    pub fn results(&self) -> String {
        format!("({})", self.result_types().join(", "))
    }

    /// Ends a region or a function, which gives `values`.
    pub fn end(&mut self, terminator: &str, values: &[String], types: &[String]) {
        self.line(format_args!(
            "{terminator} {}{}{}",
            values.join(", "),
            if values.is_empty() { "" } else { " : " },
            types.join(", ")
        ));
    }

    /// Calls `function` if `test` holds, and else gives results that say that nothing was done.
    pub fn call_if(
        &mut self,
        test: &str,
        call: impl FnOnce(&mut Self) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        let types = self.result_types();
        let results = self.op_with(
            types.len(),
            format_args!("scf.if {test} -> {} {{", self.results()),
        );
        self.region(|w| call(w).map(|values| w.end("scf.yield", &values, &types)))?;
        self.line("} else {");
        self.region(|w| {
            let zeros = Vec::from_iter(types.iter().map(|ty| w.zero(ty)));
            w.end("scf.yield", &zeros, &types);
        });
        self.line("}");
        Ok(results)
    }

    pub fn pointer(&mut self, address: &str) -> String {
        let word = self.op(format_args!("arith.index_cast {address} : index to i64"));
        self.op(format_args!("llvm.inttoptr {word} : i64 to !llvm.ptr"))
    }

    /// Tells the runtime that the host will touch so many `bytes`, in place of the device.
    pub fn announce(&mut self, pointer: &str, bytes: &str, writes: bool) {
        let how = crate::spans::READ
            | crate::spans::HOST_VERSION
            | if writes { crate::spans::WRITE } else { 0 };
        let (bytes, how) = (
            self.op(format_args!("arith.index_cast {bytes} : index to i64")),
            self.op(format_args!("arith.constant {how} : i32")),
        );
        self.line(format_args!(
            "func.call @polyacc.announce({pointer}, {bytes}, {how}) : (!llvm.ptr, i64, i32) -> ()"
        ));
    }

    /// Does a load of the source on the host, at an `index`.
    pub fn load_on_the_host(&mut self, load: Value, address: &str) -> Result<String> {
        let (pointer, bytes) = (
            self.pointer(address),
            self.integer(&self.nest.module.bytes_of(load.ty()).into())?,
        );
        self.announce(&pointer, &bytes, false);
        Ok(self.op(format_args!(
            "llvm.load {pointer} {{alignment = 1}} : !llvm.ptr -> {}",
            type_of(load)?
        )))
    }
}
