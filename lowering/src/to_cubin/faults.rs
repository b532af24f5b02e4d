//! Rewrites the PTX that some releases of ptxas miscompile.
//!
//! The driver's JIT is a ptxas too, so this is done whichever one assembles. It is done on the text,
//! since LLVM's optimiser would undo it, and creates these forms from others.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

pub(super) fn avoid(ptx: &str) -> String {
    // Each function numbers its registers afresh.
    super::functions(ptx).map(avoid_in_function).collect()
}

fn avoid_in_function(function: &str) -> String {
    let statements = function.lines().flat_map(|line| line.split_inclusive(';'));
    let exposed = Exposed::find(statements.filter_map(Instruction::parse));
    let mut text = String::with_capacity(function.len());
    for line in function.lines() {
        let _ = match &Instruction::parse(line) {
            Some(product) if product.opcode == "mul.rn.f32x2" => split_product(&mut text, product),
            Some(extremum) if exposed.has(extremum) => hide_result(&mut text, line, extremum),
            _ => writeln!(text, "{line}"),
        };
    }
    text
}

/// From 12.8 to 13.0, ptxas fuses a packed product with a sum, though both say how they round.
fn split_product(text: &mut String, product: &Instruction) -> std::fmt::Result {
    let [result, left, right] = [0, 1, 2].map(|position| product.operands[position]);
    writeln!(
        text,
        "\t{{ .reg .b32 a0, a1, b0, b1; mov.b64 {{a0, a1}}, {left}; mov.b64 {{b0, b1}}, {right}; \
         mul.rn.f32 a0, a0, b0; mul.rn.f32 a1, a1, b1; mov.b64 {result}, {{a0, a1}}; }}"
    )
}

/// From 12.8 to 13.3, ptxas loses the negation as it makes one instruction of `max(max(x, -y), z)`.
/// It does not see through a `prmt` that moves no byte, so one of those keeps the two apart.
fn hide_result(text: &mut String, line: &str, extremum: &Instruction) -> std::fmt::Result {
    let result = extremum.operands[0];
    writeln!(text, "{line}")?;
    if extremum.opcode.ends_with(".s16") {
        writeln!(
            text,
            "\t{{ .reg .b32 wide; cvt.u32.u16 wide, {result}; prmt.b32 wide, wide, 0, 0x3210; \
             cvt.u16.u32 {result}, wide; }}"
        )
    } else {
        writeln!(text, "\tprmt.b32 {result}, {result}, 0, 0x3210;")
    }
}

/// Tells which minima and maxima could become the inner one of that form. ptxas unrolls loops and
/// folds constants, so any difference or product may turn into a negation, and any arithmetic between
/// the two may vanish.
struct Exposed<'a> {
    /// The registers whose values come from a negation, a difference or a product.
    negated: HashSet<&'a str>,
    /// The registers whose values go into a minimum or a maximum.
    compared: HashSet<&'a str>,
}

impl<'a> Exposed<'a> {
    fn find(instructions: impl Iterator<Item = Instruction<'a>>) -> Self {
        let (mut uses, mut sources) = (HashMap::new(), HashMap::new());
        let (mut negated, mut compared) = (Vec::new(), Vec::new());
        for instruction in instructions.filter(Instruction::computes) {
            let (results, operands) = instruction.registers();
            if matches!(instruction.name(), "neg" | "sub" | "mul" | "mad") {
                negated.extend(&results);
            }
            if instruction.is_signed_extremum() {
                compared.extend(&operands);
                continue;
            }
            for &operand in &operands {
                uses.entry(operand).or_insert(Vec::new()).extend(&results);
            }
            for &result in &results {
                sources
                    .entry(result)
                    .or_insert(Vec::new())
                    .extend(&operands);
            }
        }
        Self {
            negated: reachable(negated, &uses),
            compared: reachable(compared, &sources),
        }
    }

    fn has(&self, instruction: &Instruction) -> bool {
        instruction.is_signed_extremum()
            && self.compared.contains(instruction.operands[0])
            && (instruction.operands[1..].iter()).any(|operand| self.negated.contains(operand))
    }
}

fn reachable<'a>(
    mut pending: Vec<&'a str>,
    next: &HashMap<&str, Vec<&'a str>>,
) -> HashSet<&'a str> {
    let mut seen = HashSet::new();
    while let Some(register) = pending.pop() {
        if seen.insert(register) {
            pending.extend(next.get(register).into_iter().flatten());
        }
    }
    seen
}

/// An instruction as LLVM prints it.
struct Instruction<'a> {
    opcode: &'a str,
    /// The first is the result, which may be a list in braces.
    operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (statement, _) = line.trim_start().split_once(';')?;
        let (opcode, operands) = statement.split_once(char::is_whitespace)?;
        let operands = operands.trim_start();
        let end = if operands.starts_with('{') { "}," } else { "," };
        let (result, rest) = operands.split_once(end)?;
        let operands = [result].into_iter().chain(rest.split(',')).map(str::trim);
        Some(Self {
            opcode,
            operands: operands.collect(),
        })
    }

    fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// Whether its result is made from its operands' values, and not fetched or decided by them.
    fn computes(&self) -> bool {
        !matches!(self.name(), "ld" | "st" | "setp" | "atom" | "red" | "cp")
    }

    fn is_signed_extremum(&self) -> bool {
        matches!(self.name(), "min" | "max")
            && matches!(
                self.opcode.rsplit('.').next(),
                Some("s16" | "s16x2" | "s32")
            )
    }

    /// Those that it writes, and those that it reads.
    fn registers(&self) -> (Vec<&'a str>, Vec<&'a str>) {
        let named_in = |operands: &[&'a str]| {
            let words = operands
                .iter()
                .flat_map(|text| text.split(['{', '}', ',', ' ']));
            words.filter(|word| word.starts_with('%')).collect()
        };
        (named_in(&self.operands[..1]), named_in(&self.operands[1..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The registers that get a `prmt`.
    fn hidden(body: &[&str]) -> Vec<String> {
        let ptx = avoid(&(body.join(";\n") + ";\n"));
        let hides = ptx
            .lines()
            .filter_map(|line| line.strip_prefix("\tprmt.b32 "));
        Vec::from_iter(hides.map(|line| line.split(',').next().unwrap().to_owned()))
    }

    #[test]
    fn an_inner_maximum_of_a_negation_is_hidden() {
        let [inner, outer] = ["max.s32 \t%r5, %r1, %r4", "max.s32 \t%r6, %r5, %r3"];
        assert_eq!(hidden(&["neg.s32 %r4, %r2", inner, outer]), ["%r5"]);
        let packed = ["neg.s16 %rs1, %rs2", "mov.b32 %r4, {%rs1, %rs3}"];
        assert_eq!(hidden(&[packed[0], packed[1], inner, outer]), ["%r5"]);
        let carried = ["sub.s32 %r4, %r7, %r2", inner, "mov.b32 %r1, %r5"];
        assert_eq!(hidden(&carried), ["%r5"]);
    }

    #[test]
    fn other_maxima_cost_nothing() {
        let [inner, outer] = ["max.s32 %r5, %r1, %r4", "max.s32 %r6, %r5, %r3"];
        let loaded = ["mul.wide.s32 %rd1, %r2, 4", "ld.global.b32 %r4, [%rd1]"];
        assert!(hidden(&[loaded[0], loaded[1], inner, outer]).is_empty());
        assert!(hidden(&["neg.s32 %r4, %r2", inner]).is_empty());
        assert!(hidden(&["neg.s32 %r4, %r2;\n}\nret", inner, outer]).is_empty());
    }
}
