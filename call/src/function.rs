//! The call itself.

use std::ptr;

use polyacc_launcher::Layout;

use crate::abi::{GLOBAL_ALLOCATION, Parameter, Support, Trampoline, split};
use crate::{Argument, CallError, Output};

/// A compiled function. Several threads may call it at once.
#[derive(Clone, Debug)]
pub struct Function {
    name: String,
    /// Each with whether the function may write to it.
    arguments: Vec<(Parameter, bool)>,
    results: Vec<Parameter>,
    trampoline: Trampoline,
    support: Support,
}

impl Function {
    /// # Safety
    ///
    /// The code stays loaded, and the trampoline is that of a function of this signature, unless every
    /// call goes through [`Self::call_by`].
    #[doc(hidden)]
    pub unsafe fn new(
        name: &str,
        arguments: Vec<(Parameter, bool)>,
        results: Vec<Parameter>,
        trampoline: Trampoline,
        support: Support,
    ) -> Self {
        Self {
            name: name.to_owned(),
            arguments,
            results,
            trampoline,
            support,
        }
    }

    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Calls it, once every argument has proved to have the type, rank, static sizes and strides of
    /// its parameter, and to be writable if need be. Arrays that it returns are copied and freed.
    ///
    /// # Safety
    ///
    /// MLIR has no bounds checks. With these arguments the function as written must be defined:
    /// above all, its subscripts must stay within the arrays. It must not free or keep an argument,
    /// and calls that write to one global must not overlap.
    pub unsafe fn call<'a>(
        &self,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Vec<Output>, CallError> {
        // SAFETY: the slots suit the signature, and the caller vouches for the rest.
        unsafe {
            self.call_by(arguments, |trampoline, slots, results| {
                trampoline(slots.as_ptr(), results.as_mut_ptr());
            })
        }
    }

    /// [`Self::call`] for another convention. `enter` gets the slots of the arguments in MLIR's.
    ///
    /// # Safety
    ///
    /// The same, and `enter` fills the slots of the results as MLIR's convention would.
    #[doc(hidden)]
    pub unsafe fn call_by<'a>(
        &self,
        arguments: impl IntoIterator<Item = Argument<'a>>,
        enter: impl FnOnce(Trampoline, &[i64], &mut [i64]),
    ) -> Result<Vec<Output>, CallError> {
        let arguments = self.check(&Vec::from_iter(arguments))?;
        let mut results = vec![0; self.results.iter().map(Parameter::slot_count).sum()];
        let failure = (self.support).catch(|| enter(self.trampoline, &arguments, &mut results));

        let (mut outputs, mut allocations) = (Vec::new(), Vec::new());
        for (parameter, slots) in split(&self.results, &results) {
            // SAFETY: the function has just returned these slots, and nothing is freed yet. After a
            // failed assertion they are zeros, which are harmless to release.
            outputs.extend(failure.is_none().then(|| unsafe { read(parameter, slots) }));
            // Several results may be views of one buffer.
            if parameter.shape.is_some() && !allocations.contains(&slots[0]) {
                allocations.push(slots[0]);
            }
        }
        for allocation in allocations {
            let is_lent = split(self.arguments.iter().map(|(own, _)| own), &arguments)
                .any(|(own, slots)| own.shape.is_some() && slots[0] == allocation);
            if allocation != GLOBAL_ALLOCATION && !is_lent {
                // SAFETY: a result that is no argument and no global is the caller's to free.
                unsafe { self.support.free(allocation) };
            }
        }
        failure.map_or(Ok(outputs), |message| {
            let function = self.name.clone();
            Err(CallError::Failed { function, message })
        })
    }

    /// The slots of the arguments.
    fn check(&self, arguments: &[Argument]) -> Result<Vec<i64>, CallError> {
        if arguments.len() != self.arguments.len() {
            return Err(CallError::Count {
                function: self.name.clone(),
                expected: self.arguments.len(),
                given: arguments.len(),
            });
        }
        let mut slots = Vec::new();
        for (position, (parameter, is_written)) in self.arguments.iter().enumerate() {
            let pushed = arguments[position].push(parameter, *is_written, &mut slots);
            pushed.map_err(|given| CallError::Argument {
                function: self.name.clone(),
                position,
                expected: parameter.to_string(),
                given,
            })?;
        }
        Ok(slots)
    }
}

/// # Safety
///
/// If `parameter` is a memref, `slots` are the descriptor of a live one.
unsafe fn read(parameter: &Parameter, slots: &[i64]) -> Output {
    let mut output = Output {
        parameter: parameter.clone(),
        shape: Vec::new(),
        bytes: Vec::new(),
    };
    let Some(shape) = &parameter.shape else {
        let width = parameter.element.part().size();
        output.bytes.extend(
            slots
                .iter()
                .flat_map(|slot| slot.to_le_bytes().into_iter().take(width)),
        );
        return output;
    };
    let (sizes, strides) = slots[3..].split_at(shape.sizes.len());
    output.shape.extend(sizes.iter().map(|&size| size as usize));
    let layout = Layout {
        offset: slots[2],
        sizes: sizes.to_vec(),
        strides: strides.to_vec(),
    };
    let base = ptr::with_exposed_provenance::<u8>(slots[1] as usize);
    let width = parameter.element.size();
    layout.for_each(|_, position| {
        let element = base.wrapping_offset(position as isize * width as isize);
        // SAFETY: the descriptor is live, and this is one of its elements.
        output
            .bytes
            .extend_from_slice(unsafe { std::slice::from_raw_parts(element, width) });
    });
    output
}
