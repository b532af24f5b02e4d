//! The MLIR function through which the runner calls a catalogued nest.

use polyacc_launcher::TRAMPOLINE;

use crate::catalogue::Parameter;

/// [`TRAMPOLINE`] for `function`. MLIR's verifier then checks that it has these parameters.
pub fn text(function: &str, parameters: &[Parameter]) -> String {
    let mut text = format!("func.func @{TRAMPOLINE}(%slots: !llvm.ptr, %results: !llvm.ptr) {{\n");
    let (mut slot, mut values, mut types) = (0, Vec::new(), Vec::new());
    for parameter in parameters {
        let (declared, stored, slots) = types_of(parameter);
        text += &format!(
            "  %at{slot} = llvm.getelementptr %slots[{slot}] : (!llvm.ptr) -> !llvm.ptr, i64
  %stored{slot} = llvm.load %at{slot} : !llvm.ptr -> {stored}
  %value{slot} = builtin.unrealized_conversion_cast %stored{slot} : {stored} to {declared}\n"
        );
        values.push(format!("%value{slot}"));
        types.push(declared);
        slot += slots;
    }
    let (values, types) = (values.join(", "), types.join(", "));
    text + &format!("  func.call @{function}({values}) : ({types}) -> ()\n  return\n}}\n")
}

/// A parameter's type, its type in the LLVM dialect, and the slots that it takes.
fn types_of(parameter: &Parameter) -> (String, String, usize) {
    let element = parameter.element();
    match parameter {
        Parameter::Index(_) => ("index".into(), element.to_string(), 1),
        Parameter::Scalar(..) => (element.to_string(), element.to_string(), 1),
        Parameter::Array {
            sizes, is_static, ..
        } => {
            let shape = String::from_iter(sizes.iter().map(|size| match is_static {
                true => format!("{size}x"),
                false => "?x".into(),
            }));
            let rank = sizes.len();
            let extents = format!(", array<{rank} x i64>").repeat(if rank > 0 { 2 } else { 0 });
            let descriptor = format!("!llvm.struct<(ptr, ptr, i64{extents})>");
            (
                format!("memref<{shape}{element}>"),
                descriptor,
                3 + 2 * rank,
            )
        }
    }
}
