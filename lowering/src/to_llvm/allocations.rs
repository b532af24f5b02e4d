//! Where the program's allocations go to the runtime: all under `--memory managed` or beside loops for the CPU,
//! and their ends if it has spans. If a call may stop at an assertion, the runtime hears of each, so that it can free them.

use crate::device_entry::is_public;
use crate::operations::as_memory_op;
use crate::to_cpu::HAS_VECTOR_UNITS;
use crate::{Options, functions};
use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::result_types;
use polyacc_dialects::prelude::*;
use std::collections::{BTreeSet, HashSet};

pub(super) struct Allocations<'c> {
    /// Functions of the C library, each with the runtime's that takes its place.
    replaced: &'static [(&'static str, &'static str)],
    /// The functions whose allocations may reach a caller, who would pass them to C's `free`.
    escaping: HashSet<&'c str>,
    are_tracked: bool,
}

impl<'c> Allocations<'c> {
    pub fn find(module: Op<'c>, options: &Options) -> Self {
        let are_tracked = options.unwind
            && !module.find_all("cf.assert").is_empty()
            && !module.walk().into_iter().any(may_keep_a_buffer);
        let sessions = module.find_all("polyacc.open");
        let names = |name| {
            module
                .body()
                .ops()
                .iter()
                .any(|op| op.string("sym_name") == Some(name))
        };
        // Neither kind of memory could then be told from the other.
        if !sessions.iter().any(|open| open.has_attr("managed")) || names("realloc") {
            let has_spans = !module.find_all("polyacc.begin_span").is_empty();
            return Self {
                replaced: if !sessions.is_empty() && names(HAS_VECTOR_UNITS) {
                    &[("malloc", "polyacc_allocate"), ("free", "polyacc_recycle")]
                } else if has_spans {
                    &[("free", "polyacc_release")]
                } else {
                    &[]
                },
                escaping: HashSet::new(),
                are_tracked,
            };
        }
        let mut givers = module.find_all("func.func");
        givers.retain(|&function| gives_memory(function));
        if !givers.iter().any(|&function| is_public(function)) {
            givers.clear();
        }
        Self {
            replaced: &[("malloc", "polyacc_malloc"), ("free", "polyacc_free")],
            escaping: givers
                .iter()
                .filter_map(|function| function.string("sym_name"))
                .collect(),
            are_tracked,
        }
    }

    /// Reports each `malloc` and `free` of a module that is now in the LLVM dialect.
    pub fn track(&self, context: &'c Context, module: Op<'c>) {
        if !self.are_tracked {
            return;
        }
        let mut callees = BTreeSet::new();
        for call in module.find_all("llvm.call") {
            let (b, callee, address) = match call.symbol("callee").as_deref() {
                Some(["malloc"]) => (
                    Builder::after(context, call),
                    "polyacc_track",
                    call.result(0),
                ),
                Some(["free"]) => (
                    Builder::before(context, call),
                    "polyacc_untrack",
                    call.operand(0),
                ),
                _ => continue,
            };
            super::call(b, callee, &[address], &[]);
            callees.insert(callee);
        }
        let b = Builder::at_end(context, module.body(), module.location());
        for callee in callees {
            super::declare(b, callee, b.parse_type("!llvm.func<void (ptr)>"));
        }
    }

    /// Redirects the calls of `malloc` and `free` in a module that is now in the LLVM dialect.
    pub fn redirect(&self, context: &'c Context, module: Op<'c>) {
        let functions = module.find_all("llvm.func");
        for &(plain, ours) in self.replaced {
            let is_declaration =
                |op: &&Op| op.string("sym_name") == Some(plain) && op.entry(0).is_none();
            let Some(&declaration) = functions.iter().find(is_declaration) else {
                continue;
            };
            let b = Builder::before(context, declaration);
            let copy = b.clone_shell(declaration, &[]);
            copy.set_attr("sym_name", b.string_attr(ours));
            copy.set_attr("visibility_", b.i64_attr(super::HIDDEN));
            if plain == "malloc" {
                copy.set_attr("res_attrs", b.parse_attr("[{llvm.noalias}]"));
            }
            let keeps_malloc = |function: &Op| {
                self.escaping
                    .contains(function.string("sym_name").unwrap_or_default())
            };
            let callers = functions
                .iter()
                .filter(|function| plain == "free" || !keeps_malloc(function));
            for call in callers.flat_map(|function| function.find_all("llvm.call")) {
                if call.symbol("callee").as_deref() == Some(&[plain]) {
                    call.set_attr("callee", b.symbol_attr(ours, &[]));
                }
            }
        }
    }
}

/// Whether `op` may keep or free a buffer where the call's thread does not see it. A leak is then safer.
fn may_keep_a_buffer(op: Op) -> bool {
    let is_memref = |value: &Value| value.ty().is_mem_ref() || value.ty().is_unranked_mem_ref();
    let is_address = |value: &Value| is_memref(value) || value.ty().to_string() == "!llvm.ptr";
    match op.name() {
        "func.call" | "func.call_indirect" | "llvm.call" => {
            functions::resolve(op, "callee").is_none_or(|callee| callee.entry(0).is_none())
                && (op.operands().iter().chain(&op.results())).any(is_address)
        }
        // The regions of `polyacc-to-cpu` have only pointers.
        "omp.parallel" => (op.walk().into_iter().flat_map(Op::operands)).any(|it| is_memref(&it)),
        _ => (as_memory_op(op).and_then(|access| access.stored)).is_some_and(|it| is_memref(&it)),
    }
}

/// Whether it returns a memref, or takes a memref in which it could leave one.
fn gives_memory(function: Op) -> bool {
    let Some(ty) = function
        .type_attr("function_type")
        .and_then(|ty| FunctionType::try_from(ty).ok())
    else {
        return false;
    };
    let is_memref = |ty: Type| ty.is_mem_ref() || ty.is_unranked_mem_ref();
    let holds_memrefs = |ty| MemRefType::try_from(ty).is_ok_and(|ty| is_memref(ty.element()));
    result_types(function).into_iter().any(is_memref)
        || (0..ty.input_count())
            .flat_map(|position| ty.input(position))
            .any(holds_memrefs)
}
