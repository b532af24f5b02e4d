//! LLVM's instructions as operations of `arith` and `math`. They get no flag that would make a result poison.

use super::writer::{Writer, location, type_of};
use crate::llvm::{Fact, Value};
use crate::nest::{Result, refuse};

#[rustfmt::skip]
const BINARY: [(&str, &str); 26] = [
    ("add", "addi"), ("sub", "subi"), ("mul", "muli"), ("sdiv", "divsi"), ("udiv", "divui"), ("srem", "remsi"),
    ("urem", "remui"), ("shl", "shli"), ("lshr", "shrui"), ("ashr", "shrsi"), ("and", "andi"), ("or", "ori"),
    ("xor", "xori"), ("fadd", "addf"), ("fsub", "subf"), ("fmul", "mulf"), ("fdiv", "divf"), ("frem", "remf"),
    ("llvm.smin", "minsi"), ("llvm.smax", "maxsi"), ("llvm.umin", "minui"), ("llvm.umax", "maxui"),
    ("llvm.minnum", "minnumf"), ("llvm.maxnum", "maxnumf"), ("llvm.minimum", "minimumf"), ("llvm.maximum", "maximumf"),
];

#[rustfmt::skip]
const CASTS: [(&str, &str); 10] = [
    ("trunc", "trunci"), ("zext", "extui"), ("sext", "extsi"), ("fptrunc", "truncf"), ("fpext", "extf"),
    ("fptosi", "fptosi"), ("fptoui", "fptoui"), ("sitofp", "sitofp"), ("uitofp", "uitofp"), ("bitcast", "bitcast"),
];

/// The functions of `math.h`, and the intrinsics, that `math` has under the same name.
#[rustfmt::skip]
const MATH: [&str; 34] = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign", "cos", "cosh", "ctlz", "ctpop",
    "cttz", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fma", "log", "log10", "log1p", "log2", "round", "roundeven",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
];
const OTHER_MATH: [(&str, &str); 8] = [
    ("cabs", "hypot"),
    ("hypot", "hypot"),
    ("fmod", "fmod"),
    ("abs", "absi"),
    ("fabs", "absf"),
    ("pow", "powf"),
    ("rint", "roundeven"),
    ("nearbyint", "roundeven"),
];

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(own, _)| *own == name)
        .map(|&(_, own)| own)
}

/// The operation of `math` that a call is, or else `hypot` or `fmod`.
pub fn math_of(call: Value) -> Option<&'static str> {
    let callee = call.library_callee()?;
    let name = match (
        call.operation().strip_prefix("llvm."),
        call.ty().float_name(),
    ) {
        (Some(intrinsic), _) => intrinsic,
        (_, Some("f32")) => callee.strip_suffix('f')?,
        (_, float) => float.map(|_| &*callee)?,
    };
    MATH.into_iter()
        .find(|own| *own == name)
        .or(look_up(&OTHER_MATH, name))
}

impl Writer<'_, '_> {
    /// An instruction of the nest that has no name yet.
    pub(super) fn compute(&mut self, value: Value, ty: &str) -> Result<String> {
        let operation = value.operation();
        if operation == "load" && self.live_in.is_some() {
            let address = self.nest.polynomial(value.operand(0));
            let address = self.integer(&address)?;
            return self.load_on_the_host(value, &address);
        }
        if operation == "phi" && self.nest.is_induction(value)
            || self.nest.is_row(value)
            || value.offsets(self.nest.module).is_some()
        {
            let own = self.nest.polynomial(value);
            if !own
                .atoms()
                .any(|atom| self.nest.symbol(atom) == Some(&crate::nest::Symbol::Value(value)))
            {
                let index = self.integer(&own)?;
                return Ok(self.op(format_args!("arith.index_cast {index} : index to {ty}")));
            }
        }
        let is_safe = value.has(Fact::Speculatable) || !self.is_speculative;
        if operation == "phi" || !value.has(Fact::Pure) || !is_safe {
            return refuse(value, "a value is used where it is not known");
        }
        match self.scaled_products(value) {
            Some((factor, products)) => {
                let mut terms = Vec::new();
                for product in products {
                    let [factor, one, other] =
                        [factor, product.operand(0), product.operand(1)].map(|own| self.value(own));
                    let scaled = self.binary("mulf", &one?, &factor?, ty);
                    terms.push(self.binary("mulf", &scaled, &other?, ty));
                }
                Ok(self.binary("addf", &terms[0], &terms[1], ty))
            }
            None => self.operation(value, ty),
        }
    }

    /// LLVM takes a common factor out of two products, which hides that each is a term of a contraction.
    fn scaled_products(&mut self, value: Value) -> Option<(Value, Vec<Value>)> {
        let is_free = |own: Value, operation| own.is(operation) && own.has(Fact::Reassociates);
        let is_product = |own: &Value| {
            is_free(*own, "fmul") && own.operands().iter().all(|factor| factor.is("load"))
        };
        let [sum, factor] = <[Value; 2]>::try_from(value.operands())
            .ok()
            .filter(|_| is_free(value, "fmul"))?;
        let has_form = is_free(sum, "fadd")
            && sum.operands().iter().all(is_product)
            && self.nest.is_invariant(factor);
        let is_at_hand = |own: Value| own.block() == value.block();
        (has_form && is_at_hand(sum)).then(|| (factor, sum.operands()))
    }

    pub(super) fn operation(&mut self, value: Value, ty: &str) -> Result<String> {
        let (operation, mut operands) = (value.operation(), value.operands());
        // The second operand of these only says where the result is poison.
        operands.truncate(
            if matches!(operation, "llvm.abs" | "llvm.ctlz" | "llvm.cttz") {
                1
            } else {
                3
            },
        );
        let names = operands
            .iter()
            .map(|&own| self.value(own))
            .collect::<Result<Vec<_>>>()?;
        let (list, from) = (
            names.join(", "),
            operands
                .first()
                .map_or(Ok(String::new()), |&own| type_of(own))?,
        );
        let width = value.ty().width().map_or(0, i64::from);
        let text = match operation {
            "freeze" | "ptrtoint" | "inttoptr" if from == ty => return Ok(list),
            "ptrtoint" => format!("arith.trunci {list} : {from} to {ty}"),
            "icmp" => format!("arith.cmpi {}, {list} : {from}", value.predicate()),
            "fcmp" if value.has(Fact::NoNans) => format!(
                "arith.cmpf {}, {list} fastmath<nnan> : {from}",
                value.predicate()
            ),
            "fcmp" => format!("arith.cmpf {}, {list} : {from}", value.predicate()),
            "select" => format!("arith.select {list} : {ty}"),
            "fneg" => format!("arith.negf {list} : {ty}"),
            "llvm.fmuladd" if self.signature.fuses => format!("math.fma {list} : {ty}"),
            "llvm.fmuladd" => format!(
                "arith.addf {}, {} : {ty}",
                self.binary("mulf", &names[0], &names[1], ty),
                names[2]
            ),
            "llvm.lround" | "llvm.llround" | "llvm.lrint" | "llvm.llrint" => {
                let rounded = self.op(format_args!(
                    "math.{} {list} : {from}",
                    if operation.ends_with("round") {
                        "round"
                    } else {
                        "roundeven"
                    }
                ));
                format!("arith.fptosi {rounded} : {from} to {ty}")
            }
            "llvm.scmp" | "llvm.ucmp" => {
                let [more, less] = ["gt", "lt"].map(|order| {
                    let holds = self.compare(
                        &names[0],
                        &format!("{}{order}", &operation[5..6]),
                        &names[1],
                        &from,
                    );
                    self.op(format_args!("arith.extui {holds} : i1 to {ty}"))
                });
                format!("arith.subi {more}, {less} : {ty}")
            }
            "llvm.fshl" | "llvm.fshr"
                if operands[2]
                    .as_integer()
                    .is_some_and(|own| (1..width).contains(&own)) =>
            {
                let shift = operands[2].as_integer().unwrap_or_default();
                let left = if operation == "llvm.fshl" {
                    shift
                } else {
                    width - shift
                };
                let [left, right] = [left, width - left]
                    .map(|own| self.op(format_args!("arith.constant {own} : {ty}")));
                format!(
                    "arith.ori {}, {} : {ty}",
                    self.binary("shli", &names[0], &left, ty),
                    self.binary("shrui", &names[1], &right, ty)
                )
            }
            "llvm.uadd.sat" => {
                let ones = self.op(format_args!("arith.constant -1 : {ty}"));
                let room = self.binary("xori", &names[1], &ones, ty);
                format!(
                    "arith.addi {}, {} : {ty}",
                    self.binary("minui", &names[0], &room, ty),
                    names[1]
                )
            }
            "call" if math_of(value) == Some("fmod") => format!("arith.remf {list} : {ty}"),
            "call" if math_of(value) == Some("hypot") && names.len() == 2 => {
                self.hypot([&names[0], &names[1]], ty)
            }
            "llvm.powi" => format!("math.fpowi {list} : {ty}, {}", type_of(operands[1])?),
            "llvm.usub.sat" => format!(
                "arith.subi {}, {} : {ty}",
                self.binary("maxui", &names[0], &names[1], ty),
                names[1]
            ),
            _ => match (
                look_up(&BINARY, operation),
                look_up(&CASTS, operation),
                math_of(value),
            ) {
                (Some(name), ..) => format!("arith.{name} {list} : {ty}"),
                (_, Some(name), _) => format!("arith.{name} {list} : {from} to {ty}"),
                (.., Some(name)) if name != "hypot" => format!("math.{name} {list} : {ty}"),
                _ => {
                    let name = value.callee().map_or(operation.into(), Value::name);
                    return refuse(
                        value,
                        format_args!("kernels have no `{}`", name.escape_debug()),
                    );
                }
            },
        };
        Ok(self.op(text + &location(value)))
    }

    /// Its operands are scaled by a power of two, so that their squares neither overflow nor vanish.
    fn hypot(&mut self, operands: [&str; 2], ty: &str) -> String {
        let [x, y] = operands.map(|own| self.op(format_args!("math.absf {own} : {ty}")));
        let (larger, [limit, exponent]) = (
            self.binary("maxnumf", &x, &y, ty),
            if ty == "f64" { [500, 600] } else { [50, 100] },
        );
        let mut power = |exponent: i32| {
            self.op(format_args!(
                "arith.constant {:.17e} : {ty}",
                2f64.powi(exponent)
            ))
        };
        let [high, low, down, up, one] = [limit, -limit, -exponent, exponent, 0].map(&mut power);
        let mut scale = one.clone();
        for (predicate, limit, factor) in [("ogt", high, down), ("olt", low, up)] {
            let is_beyond = self.op(format_args!(
                "arith.cmpf {predicate}, {larger}, {limit} : {ty}"
            ));
            scale = self.op(format_args!(
                "arith.select {is_beyond}, {factor}, {scale} : {ty}"
            ));
        }
        let [x, y] = [x, y].map(|own| self.binary("mulf", &own, &scale, ty));
        let square = self.binary("mulf", &y, &y, ty);
        let sum = self.op(format_args!("math.fma {x}, {x}, {square} : {ty}"));
        let root = self.op(format_args!("math.sqrt {sum} : {ty}"));
        let (length, is_infinite) = (
            self.binary("divf", &root, &scale, ty),
            self.op(format_args!("math.isinf {larger} : {ty}")),
        );
        format!("arith.select {is_infinite}, {larger}, {length} : {ty}")
    }

    /// Whether the library's function, which has given `result`, surely leaves `errno` alone.
    pub(super) fn spares_errno(&mut self, call: Value, result: &str, ty: &str) -> Result<String> {
        let (argument, zero) = (self.value(call.operand(0))?, self.zero(ty));
        let mut compare = |one: &str, predicate, other: &str| {
            self.op(format_args!(
                "arith.cmpf {predicate}, {one}, {other} : {ty}"
            ))
        };
        if math_of(call) == Some("sqrt") {
            return Ok(compare(&argument, "uge", &zero));
        }
        if math_of(call) == Some("fmod") {
            return Ok(compare(result, "ord", result));
        }
        // Some functions are exactly 0 there. The range leaves room for the device's rounding.
        let is_exact = [
            compare(&argument, "oeq", &zero),
            compare(result, "oeq", &zero),
        ];
        let size = self.op(format_args!("math.absf {result} : {ty}"));
        let is_inside = [("ogt", "-"), ("olt", "+")].map(|(predicate, sign)| {
            let limit = self.op(format_args!(
                "arith.constant 1.0e{sign}{} : {ty}",
                if ty == "f64" { 307 } else { 37 }
            ));
            self.op(format_args!(
                "arith.cmpf {predicate}, {size}, {limit} : {ty}"
            ))
        });
        let [is_exact, is_inside] = [is_exact, is_inside].map(|tests| self.all_of(&tests));
        Ok(self.binary("ori", &is_exact, &is_inside, "i1"))
    }
}
