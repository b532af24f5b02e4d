//! Lets LLVM vectorise `exp` and the like in the CPU target's loops, by calls of glibc's libmvec.
//!
//! LLVM's own table of that library is chosen for a whole process, and lacks most of these.

use std::collections::BTreeMap;
use std::ffi::CString;

use polyacc_lowering::VECTOR_MATH;

use super::ffi::*;

/// Each is within 4 ulp, for `double` and with an `f` for `float`. glibc has had all since 2.35.
const FUNCTIONS: [&str; 24] = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "pow", "sin", "sinh", "tan",
    "tanh",
];
const VARIANTS: &str = "vector-function-abi-variant";
/// Keeps the declarations until the vectoriser has run.
const USED: &std::ffi::CStr = c"llvm.compiler.used";

/// The name in libm of a function or an intrinsic of [`FUNCTIONS`], and its lanes in AVX2.
fn in_libm(callee: &str) -> Option<(String, u32)> {
    let forms = |stem: &str| {
        let names = [
            (stem.to_owned(), format!("llvm.{stem}.f64"), 4),
            (format!("{stem}f"), format!("llvm.{stem}.f32"), 8),
        ];
        let mut names = names.into_iter();
        let (name, _, lanes) =
            names.find(|(name, intrinsic, _)| callee == name || callee == intrinsic)?;
        Some((name, lanes))
    };
    FUNCTIONS.into_iter().find_map(forms)
}

/// A list of LLVM's, which ends in null.
///
/// # Safety
///
/// `next` suits `first`, and the list does not change while the iterator lives.
unsafe fn list(first: Ref, next: unsafe extern "C" fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let present = |item: Ref| (!item.is_null()).then_some(item);
    // SAFETY: see above.
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }))
}

/// Names the vector form at each such call of the functions that have [`VECTOR_MATH`].
///
/// # Safety
///
/// `module` is a live module of `context`.
pub(super) unsafe fn offer(context: Ref, module: Ref) {
    // SAFETY: every reference comes from the module, and every string is passed with its length or ends
    // in a zero.
    unsafe {
        if !LLVMGetNamedGlobal(module, USED.as_ptr()).is_null() {
            return;
        }
        let is_marked = |&function: &Ref| {
            let (key, length) = (VECTOR_MATH.as_ptr().cast(), VECTOR_MATH.len() as u32);
            !LLVMGetStringAttributeAtIndex(function, FUNCTION_INDEX, key, length).is_null()
        };
        let calls = (list(LLVMGetFirstFunction(module), LLVMGetNextFunction).filter(is_marked))
            .flat_map(|function| list(LLVMGetFirstBasicBlock(function), LLVMGetNextBasicBlock))
            .flat_map(|block| list(LLVMGetFirstInstruction(block), LLVMGetNextInstruction))
            .filter(|&instruction| !LLVMIsACallInst(instruction).is_null());
        let mut declared = BTreeMap::new();
        for call in Vec::from_iter(calls) {
            let (callee, mut length) = (LLVMGetCalledValue(call), 0);
            let name = LLVMGetValueName2(callee, &mut length).cast();
            let name = String::from_utf8_lossy(std::slice::from_raw_parts(name, length));
            let Some((scalar, lanes)) = in_libm(&name).filter(|_| LLVMIsDeclaration(callee) != 0)
            else {
                continue;
            };
            let count = LLVMCountParams(callee);
            let shape = format!("N{lanes}{}", "v".repeat(count as usize));
            let vector = format!("_ZGVd{shape}_{scalar}");
            declared.entry(vector.clone()).or_insert_with(|| {
                let types = [LLVMVectorType(LLVMTypeOf(call), lanes); 2];
                let r#type = LLVMFunctionType(types[0], types.as_ptr(), count.min(2), 0);
                let name = CString::new(&*vector).expect("the name holds no zero");
                LLVMAddFunction(module, name.as_ptr(), r#type)
            });
            let variant = format!("_ZGV_LLVM_{shape}_{name}({vector})");
            let attribute = LLVMCreateStringAttribute(
                context,
                VARIANTS.as_ptr().cast(),
                VARIANTS.len() as u32,
                variant.as_ptr().cast(),
                variant.len() as u32,
            );
            LLVMAddCallSiteAttribute(call, FUNCTION_INDEX, attribute);
        }
        let declared = Vec::from_iter(declared.into_values());
        if !declared.is_empty() {
            let pointer = LLVMPointerTypeInContext(context, 0);
            let all = LLVMConstArray2(pointer, declared.as_ptr(), declared.len() as u64);
            let used = LLVMAddGlobal(module, LLVMTypeOf(all), USED.as_ptr());
            LLVMSetInitializer(used, all);
            LLVMSetLinkage(used, APPENDING_LINKAGE);
            LLVMSetSection(used, c"llvm.metadata".as_ptr());
        }
    }
}
