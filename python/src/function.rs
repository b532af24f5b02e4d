//! Compiled functions, and the checks of their arguments.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use polyacc_call::abi::{
    self, Dimension, Manifest, Parameter, Support, Trampoline, call_device, split,
};
use pyo3::exceptions::{PyOSError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTypeInfo, import_exception};

use crate::array::Array;
use crate::dtype::Dtype;
use crate::results::{self, Owner};
use crate::scalar::{self, Unfit};

import_exception!(polyacc._errors, RunError);

/// A public function of a library that stays loaded.
#[pyclass(frozen, module = "polyacc._native")]
pub struct Entry {
    signature: abi::Entry,
    host: Trampoline,
    device: Option<Trampoline>,
    support: Support,
}

/// Loads a library that `polyacc python-library` has written, with the manifest that it has printed.
#[pyfunction]
pub fn load(path: PathBuf, manifest: &str) -> PyResult<Vec<Entry>> {
    let Manifest { functions, release } =
        serde_json::from_str(manifest).map_err(|error| PyValueError::new_err(error.to_string()))?;
    // SAFETY: the compiler made the library and the manifest together, and the runtime's functions have
    // the types of its header. Binding every symbol now makes a missing one an error and not a crash.
    let entries = || unsafe {
        let library = ManuallyDrop::new(Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL)?);
        let trampoline = |name: &String| library.get::<Trampoline>(name.as_bytes()).map(|it| *it);
        let support = Support {
            release: trampoline(&release)?,
            catch_errors: *library.get(b"polyacc_catch_errors")?,
            caught_error: *library.get(b"polyacc_caught_error")?,
        };
        let entry = |signature: abi::Entry| {
            Ok(Entry {
                host: trampoline(&signature.symbol)?,
                device: signature
                    .device_symbol
                    .as_ref()
                    .map(trampoline)
                    .transpose()?,
                signature,
                support,
            })
        };
        functions.into_iter().map(entry).collect::<Result<_, _>>()
    };
    entries().map_err(|error: libloading::Error| PyOSError::new_err(error.to_string()))
}

/// A type as MLIR spells it, the name of its elements' dtype, and an array's sizes.
type Described = (String, &'static str, Option<Vec<Option<i64>>>);

fn described(parameter: &Parameter) -> Described {
    let sizes = parameter.shape.as_ref().map(|shape| shape.sizes.clone());
    let dtype = Dtype::of_result(parameter.element);
    (parameter.to_string(), dtype.name, sizes)
}

#[pymethods]
impl Entry {
    #[getter]
    fn name(&self) -> &str {
        &self.signature.name
    }

    #[getter]
    fn parameters(&self) -> Vec<Described> {
        self.inputs().map(described).collect()
    }

    #[getter]
    fn results(&self) -> Vec<Described> {
        self.signature.results.iter().map(described).collect()
    }

    #[getter]
    fn has_device_entry(&self) -> bool {
        self.device.is_some()
    }

    /// Gives `None`, one result or a tuple. It gives `NotImplemented`, and calls nothing, where an array
    /// is neither NumPy's nor a view of host memory.
    fn call<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, types) = (arguments.py(), &self.signature.results);
        let Some((given, mut owners)) = self.check(arguments, false)? else {
            return Ok(py.NotImplemented().into_bound(py));
        };
        let mut slots = vec![0; types.iter().map(Parameter::slot_count).sum()];
        // SAFETY: the slots suit the signature, and `arguments` keeps the arrays alive.
        let enter = || unsafe { (self.host)(given.as_ptr(), slots.as_mut_ptr()) };
        let failure = py.detach(|| self.support.catch(enter));
        // SAFETY: the function has just returned them. After a failure this only frees them.
        unsafe { results::claim(py, types, &slots, self.support, &mut owners) }?;
        self.raise(failure)?;
        // SAFETY: they have been claimed.
        let read = |(result, own)| unsafe { results::read(py, result, own, &owners) };
        let mut values = split(types, &slots).map(read);
        match types.len() {
            0 | 1 => (values.next()).unwrap_or_else(|| Ok(py.None().into_bound(py))),
            _ => Ok(PyTuple::new(py, values.collect::<PyResult<Vec<_>>>()?)?.into_any()),
        }
    }

    /// Queues `NAME_device` on `stream`, with a buffer for each returned array. Gives the other results.
    fn call_on_device<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        buffers: Vec<Bound<'py, PyAny>>,
        stream: usize,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, types) = (arguments.py(), &self.signature.results);
        let misuse = || PyTypeError::new_err("the arguments do not suit a device entry");
        let device = self.device.ok_or_else(misuse)?;
        let (mut given, _) = self.check(arguments, true)?.ok_or_else(misuse)?;
        for (position, buffer) in types
            .iter()
            .filter_map(Parameter::device_buffer)
            .enumerate()
        {
            let array = buffers.get(position).and_then(Array::of);
            let array = array.filter(|array| array.on_device).ok_or_else(misuse)?;
            let site = Site("`out` array", position, self.name(), &buffer);
            push_array(array, site, true, &mut given)?;
        }
        let scalars = || types.iter().filter(|result| result.shape.is_none());
        let mut slots = vec![0; scalars().map(Parameter::slot_count).sum()];
        let mut status = 0;
        // SAFETY: the slots suit the signature, and the runtime checks that the arrays are the device's.
        let enter = || unsafe {
            status = call_device(device, self.inputs(), types, &given, &mut slots, stream);
        };
        let failure = py.detach(|| self.support.catch(enter));
        self.raise(failure.or_else(|| match status {
            0 => None,
            -1 => Some(
                "the arguments break an assumption of the kernels (the reason is on stderr)".into(),
            ),
            -2 => Some("there is no usable GPU, or no code for the card".into()),
            code => Some(format!("the CUDA driver failed with error {code}")),
        }))?;
        let read = |(result, own): (&Parameter, _)| scalar::read(py, result.element, own);
        split(scalars(), &slots).map(read).collect()
    }
}

impl Entry {
    fn inputs(&self) -> impl Iterator<Item = &Parameter> {
        self.signature.arguments.iter().map(|(own, _)| own)
    }

    fn raise(&self, failure: Option<String>) -> PyResult<()> {
        let error = |message| RunError::new_err(format!("'{}' failed: {message}", self.name()));
        failure.map(error).map_or(Ok(()), Err)
    }

    /// The slots of the arguments, and those that are arrays if any is returned. `None` if an array is of
    /// a kind that Python must convert, or is not where `on_device` says.
    fn check<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        on_device: bool,
    ) -> PyResult<Option<(Vec<i64>, Vec<Owner<'py>>)>> {
        let (name, parameters) = (self.name(), &self.signature.arguments);
        if arguments.len() != parameters.len() {
            let (expected, given) = (parameters.len(), arguments.len());
            let message = format!("'{name}' takes {expected} arguments, not {given}");
            return Err(PyTypeError::new_err(message));
        }
        let returns_array = (self.signature.results.iter()).any(|result| result.shape.is_some());
        let mut slots = Vec::with_capacity(self.inputs().map(Parameter::slot_count).sum());
        let mut owners = Vec::new();
        for (position, object) in arguments.iter().enumerate() {
            let (parameter, is_written) = &parameters[position];
            let site = Site("argument", position, name, parameter);
            if parameter.shape.is_none() {
                scalar::push(parameter.element, &object, &mut slots).map_err(
                    |unfit| match unfit {
                        Unfit::Type => site.refuse::<PyTypeError>(type_of(&object)),
                        Unfit::Range => site
                            .refuse::<PyOverflowError>(format!("{object}, which is out of range")),
                    },
                )?;
                continue;
            }
            let Some(array) = Array::of(&object).filter(|array| array.on_device == on_device)
            else {
                return Ok(None);
            };
            let (first, is_writable) = (slots.len(), array.is_writable);
            push_array(array, site, *is_written, &mut slots)?;
            if returns_array {
                owners.push(Owner {
                    allocation: slots[first],
                    object,
                    is_writable,
                });
            }
        }
        self.check_sizes(&slots)?;
        Ok(Some((slots, owners)))
    }

    fn check_sizes(&self, slots: &[i64]) -> PyResult<()> {
        let size = |Dimension { argument, axis }| {
            let descriptor = split(self.inputs(), slots).nth(argument);
            descriptor.map_or(0, |(_, own)| own[3 + axis])
        };
        let name = |Dimension { argument, axis }| format!("size {axis} of argument {argument}");
        let pairs = &self.signature.equal_sizes;
        let Some(&[first, second]) = pairs.iter().find(|[a, b]| size(*a) != size(*b)) else {
            return Ok(());
        };
        Err(PyValueError::new_err(format!(
            "'{}' needs {} to equal {}, but they are {} and {}",
            self.name(),
            name(second),
            name(first),
            size(second),
            size(first),
        )))
    }
}

/// What a value is called, its position, its function, and the type that it must have.
#[derive(Clone, Copy)]
struct Site<'a>(&'static str, usize, &'a str, &'a Parameter);

impl Site<'_> {
    fn refuse<E: PyTypeInfo>(self, given: impl std::fmt::Display) -> PyErr {
        let Self(role, position, function, expected) = self;
        PyErr::new::<E, _>(format!(
            "{role} {position} of '{function}' is {expected}, but was given {given}"
        ))
    }
}

fn type_of(object: &Bound<PyAny>) -> String {
    let name = object.get_type().name();
    name.map_or("another type".into(), |name| {
        format!("a value of type {name}")
    })
}

fn push_array(array: Array, site: Site, is_written: bool, slots: &mut Vec<i64>) -> PyResult<()> {
    let Site(.., parameter) = site;
    if !array
        .dtype
        .is_some_and(|dtype| dtype.stands_for(parameter.element))
    {
        return Err(site.refuse::<PyTypeError>(format!("an array of {}", array.dtype_name()?)));
    }
    let refuse = |given: String| Err(site.refuse::<PyValueError>(given));
    let (sizes, width) = (array.sizes, array.element_bytes);
    if !(parameter.shape.as_ref()).is_some_and(|shape| shape.admits(sizes)) {
        return refuse(format!("an array with the shape {sizes:?}"));
    }
    if is_written && !array.is_writable {
        return refuse("a read-only array, and the function may write to it".into());
    }
    // Widths are powers of two.
    let is_whole = |(&size, &stride): (&i64, &i64)| size == 1 || stride & (width - 1) == 0;
    let is_aligned = array.address & (parameter.element.part().size() - 1) == 0
        && sizes.iter().zip(array.strides).all(is_whole);
    if !is_aligned && !array.is_empty() {
        return refuse("an array whose elements are not aligned".into());
    }
    let strides = Vec::from_iter((array.strides.iter()).map(|stride| stride >> width.ilog2()));
    (parameter.push_array(array.address, sizes, &strides, slots)).or_else(|demanded| {
        refuse(format!(
            "an array with the strides {strides:?}, not {demanded:?} (in elements)"
        ))
    })
}
