//! The code that fills shared buffers, finds elements in them, and writes them back.

use super::Operation;
use super::resources::{Resources, allocated};
use crate::analysis::flat::pin_as;
use crate::analysis::reference::Element;
use crate::code::to_isl::satisfying;
use crate::code::{Address, Bindings, Code, Cond, Expr, Node, Var, counted, from_isl, guarded};
use crate::gpu::plan::{BoxTile, Fill, SharedBuffer, WriteBack, digits};
use crate::isl::{Dim, Result, Set};

/// The most turns that the threads take through a plane without a loop.
const MAX_UNROLLED: i64 = 6;

impl<'a> Resources<'a> {
    fn boxes(&self, buffer: usize) -> &'a [BoxTile] {
        match &self.plan.buffers[buffer] {
            SharedBuffer::Boxes(boxes) => boxes,
            _ => &[],
        }
    }

    /// Where a box starts in its buffer. The first of several that are the same stands for them all.
    fn base(&self, boxes: &[BoxTile], index: usize) -> Expr {
        let start = |index: usize| Expr::from(index as i64 * self.plan.box_length(boxes));
        (0..index).rev().fold(start(index), |base, earlier| {
            let origins = boxes[index].origin.iter().zip(&boxes[earlier].origin);
            let is_same = origins.map(|(one, other)| Cond::Equal(one.clone(), other.clone()));
            Expr::select(Cond::all(is_same), start(earlier), base)
        })
    }

    /// Where a buffer that serves `element` has it at the time `at`.
    pub fn shared_address(&self, buffer: usize, element: &Element, at: &Bindings) -> Address {
        let offset = match &self.plan.buffers[buffer] {
            SharedBuffer::Operand { tile, .. } => {
                tile.offset(at) + self.stage(buffer, 0) * tile.len()
            }
            _ => {
                let boxes = self.boxes(buffer);
                let index = boxes
                    .iter()
                    .position(|each| each.elements.contains(element));
                let index = index.expect("the buffer serves the element");
                boxes[index].offset(&element.at(at)) + self.base(boxes, index)
            }
        };
        Address::Shared(buffer, offset)
    }

    /// The place in its ring of the part that is `ahead` of the current one.
    fn stage(&self, buffer: usize, ahead: i64) -> Expr {
        let ring = self.plan.buffers[buffer].ring();
        ring.map_or(0.into(), |ring| {
            (Expr::from(ring.var) + ahead).modulo(ring.stages)
        })
    }

    /// `point` has the dimensions that are the same at all of the block's points.
    pub fn fill(&mut self, fill: &Fill, point: &Bindings) -> Result<Code<Operation>> {
        let &Fill {
            buffer,
            from,
            ahead,
            ..
        } = fill;
        let held = &self.plan.buffers[buffer];
        let SharedBuffer::Operand { tile, .. } = held else {
            let wanted = fill
                .elements
                .as_ref()
                .map(|set| self.membership(set))
                .transpose()?;
            let is_needed = self.plane_has_any(fill)?;
            return Ok(guarded(
                is_needed,
                self.each_box(buffer, None, ahead, |resources, subscripts, to, width| {
                    let wanted = match &wanted {
                        Some(wanted) => wanted(&subscripts),
                        None => allocated(from, &subscripts),
                    };
                    guarded(
                        wanted,
                        resources.copy(Address::Global(from, subscripts), to, width),
                    )
                }),
            ));
        };
        // What lies outside its array is left as it is, since it can only reach results that are dropped.
        let later = Bindings::from_iter(
            held.ring()
                .map(|ring| (ring.var, Expr::from(ring.var) + ahead)),
        );
        let copies = tile.pieces().into_iter().flat_map(|piece| {
            let there = |subscript: &Expr| subscript.substitute(point).substitute(&later);
            let subscripts = Vec::from_iter(tile.element.at(&piece.time).iter().map(there));
            let wanted = Cond::all([allocated(from, &subscripts), piece.active]);
            let to = Address::Shared(
                buffer,
                piece.offset + self.stage(buffer, ahead) * tile.len(),
            );
            guarded(
                wanted,
                self.copy(Address::Global(from, subscripts), to, tile.width),
            )
        });
        Ok(copies.collect())
    }

    /// A ring may get only the border of an array, which most blocks are far from.
    fn plane_has_any(&self, fill: &Fill) -> Result<Cond> {
        let (Some(elements), [held]) = (&fill.elements, self.boxes(fill.buffer)) else {
            return Ok(Cond::TRUE);
        };
        let Some((rolling, _)) = held.rolling else {
            return Ok(Cond::TRUE);
        };
        let dims = Vec::from_iter(0..held.sizes.len() as u32);
        let inside =
            dims.iter()
                .zip(held.origin.iter().zip(&held.sizes))
                .map(|(&dim, (first, size))| {
                    let subscript = Var::Subscript(dim).into();
                    match dim as usize == rolling {
                        true => Cond::Equal(subscript, first.clone() + fill.ahead),
                        false => {
                            Cond::between(first.clone(), &subscript, first.clone() + (size - 1))
                        }
                    }
                });
        let mut found = satisfying(
            &Cond::all(inside),
            &pin_as(elements, &dims, Var::Subscript)?.params()?,
        )?;
        for (position, name) in found.parameter_names()?.iter().enumerate().rev() {
            if matches!(Var::from_isl_name(name), Some(Var::Subscript(_))) {
                found = found.project_out(Dim::Param, position as u32, 1)?;
            }
        }
        from_isl::condition(&found.remove_divs()?, &self.plan.context)
    }

    pub fn write_back(&mut self, copy: &WriteBack) -> Result<Code<Operation>> {
        let wanted = self.membership(&copy.elements)?;
        Ok(self.each_box(
            copy.buffer,
            copy.within.as_ref(),
            0,
            |resources, subscripts, from, width| {
                let wanted = wanted(&subscripts);
                guarded(
                    wanted,
                    resources.transfer(from, Address::Global(copy.to, subscripts), width),
                )
            },
        ))
    }

    /// Loops in which the block visits each different box of a buffer, or only what is `within` another.
    /// Of a ring it visits the plane that is `ahead`. `visit` gets the subscripts and the shared address of
    /// some neighbouring elements, and their number.
    fn each_box(
        &mut self,
        buffer: usize,
        within: Option<&BoxTile>,
        ahead: i64,
        visit: impl Fn(&mut Self, Vec<Expr>, Address, i64) -> Code<Operation>,
    ) -> Code<Operation> {
        let (boxes, var, mut code) = (self.boxes(buffer), Var::Step(0), Vec::new());
        for (index, own) in boxes.iter().enumerate() {
            let part = within.unwrap_or(own);
            let (mut origin, mut radices) = (part.origin.clone(), part.sizes.clone());
            if let Some((rolling, _)) = part.rolling {
                (origin[rolling], radices[rolling]) = (origin[rolling].clone() + ahead, 1);
            }
            radices.reverse();
            radices
                .iter_mut()
                .take(1)
                .for_each(|row| *row /= part.width);
            let mut inside = digits(&var.into(), &radices);
            inside
                .iter_mut()
                .take(1)
                .for_each(|column| *column = column.clone() * part.width);
            let subscripts = origin.into_iter().zip(inside.into_iter().rev());
            let subscripts = Vec::from_iter(subscripts.map(|(origin, inside)| origin + inside));

            let start = Expr::from(index as i64 * self.plan.box_length(boxes));
            let address = Address::Shared(buffer, own.offset(&subscripts) + start.clone());
            let body = visit(self, subscripts, address, part.width);
            let (last, threads) = (radices.iter().product::<i64>() - 1, self.plan.threads);
            let turns = if own.rolling.is_some() && last < MAX_UNROLLED * threads {
                // LLVM then hoists all but the plane's number out of the ring's loop.
                let turn = |first: i64| {
                    let number = Expr::from(Var::Thread) + first;
                    let is_active = (first + threads > last + 1)
                        .then(|| Cond::AtMost(number.clone(), last.into()));
                    let own = std::iter::once(Node::Let(var, number)).chain(body.clone());
                    guarded(Cond::all(is_active), own.collect())
                };
                (0..=last)
                    .step_by(threads as usize)
                    .flat_map(turn)
                    .collect()
            } else {
                counted(var, (Var::Thread.into(), last.into()), threads, body)
            };
            code.extend(guarded(Cond::Equal(self.base(boxes, index), start), turns));
        }
        code
    }

    /// The test of whether subscripts are among `elements`, which is `{ Array[a] }`.
    fn membership(&self, elements: &Set) -> Result<impl Fn(&[Expr]) -> Cond + use<>> {
        let dims = Vec::from_iter(0..elements.dim(Dim::Set)?);
        let parameters = pin_as(elements, &dims, Var::Subscript)?.params()?;
        let condition = from_isl::condition(&parameters, &self.plan.context)?;
        Ok(move |subscripts: &[Expr]| {
            condition.substitute(
                &(0..)
                    .map(Var::Subscript)
                    .zip(subscripts.iter().cloned())
                    .collect(),
            )
        })
    }
}
