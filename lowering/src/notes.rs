//! Lists of facts that a pass leaves on the module for its caller, as JSON.

use melior::ir::attribute::StringAttribute;
use polyacc_dialects::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Adds `note` to the list `name` of the module around `op`.
pub(crate) fn add<'c>(context: &'c Context, op: Op<'c>, name: &str, note: &impl Serialize) {
    let (builder, module) = (
        Builder::before(context, op),
        op.ancestors().last().unwrap_or(op),
    );
    let mut all = module.array_attr(name).unwrap_or_default();
    all.push(builder.string_attr(&serde_json::to_string(note).expect("plain data")));
    module.set_attr(name, builder.array_attr(&all));
}

pub(crate) fn read<T: DeserializeOwned>(module: Op, name: &str) -> Vec<T> {
    let texts = module.array_attr(name).unwrap_or_default().into_iter();
    let texts = texts.filter_map(|text| StringAttribute::try_from(text).ok());
    texts
        .filter_map(|text| serde_json::from_str(text.value()).ok())
        .collect()
}
