//! Which functions are offloaded, and what their symbols name.

use crate::Options;
use polyacc_dialects::prelude::*;

/// The functions of `module` and of the modules in it that `options` select. Beside attempts there is only host code.
pub(crate) fn selected<'c>(module: Op<'c>, options: &Options) -> Result<Vec<Op<'c>>, Failed> {
    let mut functions = module.find_all("func.func");
    functions.retain(|function| function.ancestors().all(|op| op.is("builtin.module")));
    let attempts = crate::attempts::all(module);
    if !attempts.is_empty() {
        functions.retain(|function| attempts.contains(function));
    }
    if let Some(only) = &options.only {
        functions.retain(|function| function.string("sym_name") == Some(only));
        if functions.is_empty() {
            return Err(module.error(format_args!("there is no function `{only}` to offload")));
        }
    }
    Ok(functions)
}

/// What a symbol attribute of `user` names in the module around it.
pub(crate) fn resolve<'c>(user: Op<'c>, attribute: &str) -> Option<Op<'c>> {
    let [name] = user.symbol(attribute)?[..] else {
        return None;
    };
    let module = user.ancestors().find(|op| op.is("builtin.module"))?;
    let mut symbols = module.body().ops().into_iter();
    symbols.find(|op| op.string("sym_name") == Some(name))
}
