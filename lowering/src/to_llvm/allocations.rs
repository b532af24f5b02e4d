//! Where the program's allocations go to the runtime: all under `--memory managed`, and their ends if it has spans.

use crate::device_entry::is_public;
use melior::ir::r#type::FunctionType;
use polyacc_dialects::ir::result_types;
use polyacc_dialects::prelude::*;
use std::collections::HashSet;

pub(super) struct Allocations<'c> {
    /// Functions of the C library, each with the runtime's that takes its place.
    replaced: &'static [(&'static str, &'static str)],
    /// The functions whose allocations may reach a caller, who would pass them to C's `free`.
    escaping: HashSet<&'c str>,
}

impl<'c> Allocations<'c> {
    pub fn find(module: Op<'c>) -> Self {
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
                replaced: if has_spans {
                    &[("free", "polyacc_release")]
                } else {
                    &[]
                },
                escaping: HashSet::new(),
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
