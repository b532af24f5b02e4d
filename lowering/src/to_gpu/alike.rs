//! Finds kernels that differ only in their arrays, so that each is generated and assembled once.

use super::placement::Placements;
use crate::scop::Model;
use crate::structure::Structure;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Program;
use std::collections::HashMap;

/// All that the code of a program's kernels is made from.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Origin {
    /// Of the program as it was mapped, which SCoPs that are alike share.
    address: usize,
    statements: Structure,
    arrays: String,
}

impl Origin {
    /// `adapted` is the `mapped` program, after its `placements`.
    pub fn new(model: &Model, [mapped, adapted]: [&Program; 2], placements: &Placements) -> Self {
        let elements = Vec::from_iter(model.arrays.iter().map(|array| array.element.to_string()));
        Self {
            address: std::ptr::from_ref(mapped).addr(),
            statements: Structure::of(&model.statements),
            arrays: format!("{elements:?} {:?} {placements:?}", adapted.arrays),
        }
    }
}

/// The kernels of one `gpu.module`.
#[derive(Default)]
pub(super) struct Known<'c> {
    /// The names of each program's.
    pub programs: HashMap<Origin, Vec<String>>,
    /// The forms of each, by their number of operations, which tells most apart.
    kernels: HashMap<usize, Vec<Vec<Op<'c>>>>,
}

impl<'c> Known<'c> {
    /// If there is a kernel with the same `forms`, erases these and returns its name.
    pub fn share(&mut self, forms: Vec<Op<'c>>) -> Option<String> {
        let size = forms.iter().map(|form| form.walk().len()).sum();
        let (others, own) = (
            self.kernels.entry(size).or_default(),
            std::cell::LazyCell::new(|| Structure::of(&forms)),
        );
        let Some(earlier) = others.iter().find(|other| Structure::of(other) == *own) else {
            others.push(forms.clone());
            return None;
        };
        forms.iter().for_each(|form| form.erase());
        earlier[0].string("sym_name").map(str::to_owned)
    }
}
