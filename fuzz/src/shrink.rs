//! Makes a failing program smaller, one edit at a time, for as long as it fails in the same way.

use crate::case::{Case, Settings};
use crate::element::Element;
use crate::print;
use crate::program::visit::{self, Inventory, Part};
use crate::program::{Affine, Expr, Form, Layout, Node, Program, Spelling, Subscript};

/// Returns the smallest case for which `still_fails` held. That ends the search by returning `None`.
pub fn shrink(
    mut program: Program,
    mut case: Case,
    mut still_fails: impl FnMut(&Case) -> Option<bool>,
) -> Case {
    let kinds: [fn(&Program) -> Vec<Program>; 6] =
        [calls, nodes, declarations, expressions, sizes, subscripts];
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        for kind in kinds {
            // After a success the edits move up, so the same position holds the next one.
            let (mut position, mut candidates) = (0, kind(&program));
            while let Some(candidate) = candidates.get(position) {
                let printed = print::case(candidate).ok();
                match printed.filter(|printed| printed.to_string() != case.to_string()) {
                    Some(printed) => match still_fails(&printed) {
                        None => return case,
                        Some(false) => position += 1,
                        Some(true) => {
                            (program, case, has_shrunk) = (candidate.clone(), printed, true);
                            candidates = kind(&program);
                        }
                    },
                    None => position += 1,
                }
            }
        }
    }
    case
}

fn edited(program: &Program, edit: impl FnOnce(&mut Program)) -> Program {
    let mut program = program.clone();
    edit(&mut program);
    program
}

/// One program for each edit that `offer` has for some part.
fn edits_of_parts(
    program: &Program,
    offer: impl Fn(Part, &mut dyn FnMut() -> bool),
) -> Vec<Program> {
    let with_edit = |wanted: usize| {
        let (mut program, mut offered) = (program.clone(), 0);
        visit::block(&mut program.body, 0, &mut |part| {
            offer(part, &mut || {
                offered += 1;
                offered == wanted
            });
        });
        (offered >= wanted).then_some(program)
    };
    (1..).map_while(with_edit).collect()
}

fn calls(program: &Program) -> Vec<Program> {
    let keep = |call: usize| {
        edited(program, |program| {
            program.calls = 1;
            for size in &mut program.sizes {
                size.values = vec![size.in_call(call)];
            }
        })
    };
    (0..program.calls).map(keep).collect()
}

fn nodes(program: &Program) -> Vec<Program> {
    edits_of_parts(program, |part, is_chosen| {
        let Part::Block(nodes, depth) = part else {
            return;
        };
        for position in 0..nodes.len() {
            let mut replacements = vec![Vec::new()];
            match &nodes[position] {
                Node::If(_, then, otherwise) => {
                    replacements.extend([then.clone(), otherwise.clone()])
                }
                Node::Loop(nest) => {
                    let mut body = nest.body.clone();
                    visit::block(&mut body, 0, &mut |part| {
                        if let Part::Affine(affine) = part {
                            *affine = affine.without_loop(depth, nest.lower[0]);
                        }
                    });
                    let mut plain = nest.clone();
                    plain.spelling = Spelling {
                        is_affine: true,
                        form: Form::For,
                    };
                    let mut simple = plain.clone();
                    (simple.step, simple.data_bound) = (1, None);
                    (simple.lower, simple.upper) = (vec![0.into()], vec![nest.upper[0]]);
                    replacements.extend([body, vec![Node::Loop(plain)], vec![Node::Loop(simple)]]);
                }
                Node::Assign(..) | Node::Birth(_) => {}
            }
            if let Some(replacement) = replacements.into_iter().find(|_| is_chosen()) {
                nodes.splice(position..=position, replacement);
                return;
            }
        }
    })
}

fn declarations(program: &Program) -> Vec<Program> {
    let edits: [fn(&mut Program); 6] = [
        |program| drop(program.settings.options.pop()),
        |program| program.settings.isl_budget = None,
        |program| program.settings.warps = None,
        |program| program.settings.assembles = false,
        |program| program.settings.arch = Settings::default().arch,
        |program| program.counter = Element::Index,
    ];
    let mut programs = Vec::from(edits.map(|edit| edited(program, edit)));
    let inventory = Inventory::of(&program.body);
    for number in (0..program.arrays.len()).filter(|&number| inventory.uses_array(number)) {
        programs.push(edited(program, |program| {
            let array = &mut program.arrays[number];
            (array.layout, array.alias, array.slack) = (Layout::Dense, None, 0);
            if array.table.is_none() {
                array.element = program.element;
            }
        }));
    }
    programs
}

fn expressions(program: &Program) -> Vec<Program> {
    edits_of_parts(program, |part, is_chosen| {
        let Part::Expr(value) = part else {
            return;
        };
        let simpler = match &*value {
            Expr::Unary(_, operand) => vec![*operand.clone()],
            Expr::Binary(_, left, right) | Expr::Choice(_, left, right) => {
                vec![*left.clone(), *right.clone()]
            }
            Expr::Constant(_) => Vec::new(),
            _ => vec![Expr::Constant(1)],
        };
        if let Some(simpler) = simpler.into_iter().find(|_| is_chosen()) {
            *value = simpler;
        }
    })
}

fn subscripts(program: &Program) -> Vec<Program> {
    edits_of_parts(program, |part, is_chosen| {
        let Part::Reference(access) = part else {
            return;
        };
        for subscript in &mut access.subscripts {
            let simpler = match subscript {
                Subscript::Affine(affine) => affine
                    .terms()
                    .last()
                    .map_or(0.into(), |(position, _)| Affine::size(position)),
                Subscript::Divided(affine, ..) => *affine,
                Subscript::Data(_) => 0.into(),
            };
            if *subscript != Subscript::Affine(simpler) && is_chosen() {
                *subscript = Subscript::Affine(simpler);
            }
        }
    })
}

fn sizes(program: &Program) -> Vec<Program> {
    let inventory = Inventory::of(&program.body);
    let used = (0..program.sizes.len()).filter(|&size| inventory.uses_size(size));
    let smaller = |size: usize| {
        [1, 3].map(|quarters| {
            edited(program, |program| {
                program.sizes[size]
                    .values
                    .iter_mut()
                    .for_each(|value| *value = *value * quarters / 4);
            })
        })
    };
    used.flat_map(smaller).collect()
}
