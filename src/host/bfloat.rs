//! Rounding to bf16. LLVM calls libgcc for it, which has the functions only from GCC 13 on.

use polyacc_dialects::prelude::*;

use crate::error::Result;
use crate::unit::Unit;

/// Both round to nearest, ties to even. A double first becomes a float that is odd whenever it is
/// inexact, so that the second rounding gives what a single one would.
const ROUNDING: &str = r#"
llvm.func weak hidden @__truncsfbf2(%value: f32) -> bf16 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %shift = llvm.mlir.constant(16 : i32) : i32
  %below_half = llvm.mlir.constant(0x7fff : i32) : i32
  %quiet = llvm.mlir.constant(0x400000 : i32) : i32
  %bits = llvm.bitcast %value : f32 to i32
  %kept = llvm.lshr %bits, %shift : i32
  %odd = llvm.and %kept, %one : i32
  %bias = llvm.add %below_half, %odd : i32
  %rounded = llvm.add %bits, %bias : i32
  %nan = llvm.or %bits, %quiet : i32
  %is_nan = llvm.fcmp "uno" %value, %value : f32
  %wide = llvm.select %is_nan, %nan, %rounded : i1, i32
  %high = llvm.lshr %wide, %shift : i32
  %narrow = llvm.trunc %high : i32 to i16
  %result = llvm.bitcast %narrow : i16 to bf16
  llvm.return %result : bf16
}
llvm.func weak hidden @__truncdfbf2(%value: f64) -> bf16 {
  %nearest = llvm.fptrunc %value : f64 to f32
  %back = llvm.fpext %nearest : f32 to f64
  %size = llvm.intr.fabs(%value) : (f64) -> f64
  %size_back = llvm.intr.fabs(%back) : (f64) -> f64
  %is_above = llvm.fcmp "ogt" %size_back, %size : f64
  %is_inexact = llvm.fcmp "one" %back, %value : f64
  %excess = llvm.zext %is_above : i1 to i32
  %sticky = llvm.zext %is_inexact : i1 to i32
  %bits = llvm.bitcast %nearest : f32 to i32
  %towards_zero = llvm.sub %bits, %excess : i32
  %odd = llvm.or %towards_zero, %sticky : i32
  %single = llvm.bitcast %odd : i32 to f32
  %result = llvm.call @__truncsfbf2(%single) : (f32) -> bf16
  llvm.return %result : bf16
}"#;

/// Adds the rounding functions to a unit in the LLVM dialect, if it has a value of type bf16.
pub(super) fn provide_rounding(unit: &mut Unit) -> Result<()> {
    let is_bfloat = |value: Value| {
        let r#type = value.ty();
        r#type.is_bf16() || r#type.is_vector() && r#type.to_string().ends_with("bf16>")
    };
    if unit
        .op()
        .walk()
        .into_iter()
        .flat_map(Op::results)
        .any(is_bfloat)
    {
        unit.append(ROUNDING)?;
    }
    Ok(())
}
