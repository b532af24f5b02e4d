//! Moves the host code of each SCoP of a long function to a function of its own, which SCoPs that are alike share.
//!
//! LLVM's time grows faster than a function, and the layers of a network need be compiled only once.

use super::entries::{CALL, LEAVE};
use crate::emit::statement::literal;
use crate::import::cuts;
use crate::structure::Structure;
use crate::symbols::{SOURCE_NAME, source_name};
use crate::to_gpu::fallback;
use melior::ir::r#type::FunctionType;
use polyacc_dialects::prelude::*;
use std::collections::{HashMap, HashSet};

const PLACEHOLDER: &str = "builtin.unrealized_conversion_cast";

/// Placeholders around what each such SCoP does in its session, and around its host version.
pub(super) struct Ranges<'c>(Vec<[Op<'c>; 2]>);

impl<'c> Ranges<'c> {
    /// Before sessions are lowered.
    pub fn mark(context: &'c Context, module: Op<'c>) -> Self {
        let only_user = |op: Op<'c>, name: &str| {
            let users = op.results().first()?.users();
            let [user] = Vec::from_iter(users.into_iter().filter(|user| user.is(name)))[..] else {
                return None;
            };
            (user.block() == op.block()).then_some(user)
        };
        let ranges = |open: Op<'c>| {
            let close = only_user(open, "polyacc.close")?;
            let host = ["arith.xori", "scf.if"]
                .into_iter()
                .try_fold(close, only_user)?;
            let mark = |next: Op<'c>| Builder::before(context, next).op(PLACEHOLDER).build();
            Some([[open.next()?, close], [host, host.next()?]].map(|ends| ends.map(mark)))
        };
        let long = module
            .body()
            .ops()
            .into_iter()
            .filter(|op| op.has_attr(cuts::MARK));
        let sessions = long.flat_map(|function| function.find_all("polyacc.open"));
        // One in a host version moves with that.
        let sessions = sessions.filter(|open| !open.ancestors().any(fallback::is_marked));
        Self(sessions.filter_map(ranges).flatten().collect())
    }

    /// After that.
    pub fn outline(self, context: &'c Context, module: Op<'c>) {
        let symbols = module.body().ops().into_iter();
        let taken = HashSet::<_>::from_iter(symbols.filter_map(|op| op.string("sym_name")));
        let mut names = (0..)
            .map(|number| format!("polyacc.scop.{number}"))
            .filter(|name| !taken.contains(&**name));
        let mut known = HashMap::new();
        for [start, end] in self.0 {
            let between = || {
                Vec::from_iter(
                    std::iter::successors(start.next(), |op| op.next()).take_while(|&op| op != end),
                )
            };
            // The names in its reports differ, so they are passed in. So is the caller's `polyacc_call`.
            let stays =
                |op: &Op| op.is("llvm.mlir.addressof") || op.symbol("callee") == Some(vec![CALL]);
            let (outside, inside): (Vec<_>, Vec<_>) =
                between().into_iter().flat_map(Op::walk).partition(stays);
            outside.into_iter().for_each(|op| op.move_before(start));
            let ops = between();
            let own = HashSet::<_>::from_iter(inside.iter().copied());
            let is_tied = |op: &Op<'c>| {
                let mut users = op.results().into_iter().flat_map(Value::users);
                op.symbol("callee") == Some(vec![LEAVE]) || users.any(|user| !own.contains(&user))
            };
            if !ops.is_empty() && !inside.iter().any(is_tied) {
                let (b, mut seen) = (Builder::before(context, start), HashSet::new());
                let comes_in = |&value: &Value<'c>| {
                    let owner = value.defining_op().or_else(|| value.block()?.parent());
                    !owner.is_some_and(|op| own.contains(&op)) && seen.insert(value)
                };
                let above = inside.iter().flat_map(|op| op.operands()).filter(comes_in);
                let (literals, arguments): (Vec<_>, Vec<_>) =
                    above.partition(|&value| literal(value).is_some());
                let name = known.entry(Structure::of(&ops)).or_insert_with(|| {
                    let name = names.next().expect("they do not end");
                    define(
                        b.in_block(module.body()),
                        &name,
                        &ops,
                        &literals,
                        &arguments,
                    );
                    name
                });
                b.op("func.call")
                    .attr("callee", b.symbol_attr(name, &[]))
                    .operands(&arguments)
                    .build();
                ops.into_iter().rev().for_each(Op::erase);
            }
            start.erase();
            end.erase();
        }
    }
}

/// A function with copies of `ops`.
fn define<'c>(
    b: Builder<'c>,
    name: &str,
    ops: &[Op<'c>],
    literals: &[Value<'c>],
    arguments: &[Value<'c>],
) {
    let types = Vec::from_iter(arguments.iter().map(|argument| argument.ty()));
    let function = (b.op("func.func").string("sym_name", name))
        .attr(
            "function_type",
            b.type_attr(FunctionType::new(b.context(), &types, &[]).into()),
        )
        .string("sym_visibility", "private")
        .string(
            SOURCE_NAME,
            ops[0].ancestors().find_map(source_name).unwrap_or(name),
        )
        .attr("llvm.linkage", b.parse_attr("#llvm.linkage<internal>"))
        .attr("passthrough", b.array_attr(&[b.string_attr("noinline")]))
        .regions(1)
        .build();
    let (inside, mut copies) = (
        b.in_block(function.append_block(0, &types)),
        ValueMap::default(),
    );
    copies.insert_all(arguments, &inside.block().arguments());
    for op in literals
        .iter()
        .copied()
        .filter_map(literal)
        .chain(ops.iter().copied())
    {
        inside.clone_op(op, &mut copies);
    }
    inside.op("func.return").build();
}
