//! Packs a nest that the catalogue lacks, with the inputs that `polyacc verify` finds for it.

use std::fs;
use std::path::Path;

use polyacc::{Compiler, Instance, Options, Source, Workload};
use polyacc_bench::{Argument, Function, Input, Nest, Sample, Scalar, Size};
use polyacc_launcher::{Returns, TRAMPOLINE, Value};

use crate::{Result, formulas, with_folder};

pub fn pack(name: &str, source: &Source, options: &Options, bundle: &Path) -> Result<Nest> {
    let workload = Workload::prepare(&Compiler::new(options.clone()), source)??;
    if (workload.small.call.returns.iter()).any(|result| *result != Returns::Scalar) {
        return Err(format!("'{}' returns a memref", workload.entry).into());
    }
    if (workload.reference.windows(8)).any(|bytes| bytes == b"libmlir_") {
        return Err(format!("'{}' needs MLIR's runner utilities", workload.entry).into());
    }
    let elements = workload.elements;
    if elements.iter().any(|element| element.parts() > 1) {
        return Err(format!("'{}' takes or returns complex numbers", workload.entry).into());
    }
    let inputs = [(Size::Small, workload.small), (Size::Large, workload.large)]
        .map(|(size, instance)| sample(size, instance, &elements, workload.symmetric));
    let store = |version: &str, bytes: &[u8]| -> Result<Function> {
        let library = Path::new("lib").join(format!("{name}.{version}.so"));
        fs::write(with_folder(bundle.join(&library))?, bytes)?;
        let symbol = TRAMPOLINE.into();
        Ok(Function { library, symbol })
    };
    Ok(Nest {
        name: name.into(),
        elements,
        reference: store("reference", &workload.reference)?,
        compiled: store("compiled", &workload.compiled)?,
        variants: Vec::new(),
        formulas: formulas::for_inputs(workload.formulas, &inputs),
        inputs: inputs.into(),
    })
}

fn sample(size: Size, instance: Instance, elements: &[Scalar], symmetric: bool) -> Input {
    let values = instance.call.arguments.iter().zip(elements);
    let arguments = values.map(|(value, &element)| match value {
        Value::Scalar(bytes) => Argument::Scalar(u64::from_le_bytes(*bytes)),
        Value::Complex(_) => unreachable!("such a nest is refused"),
        Value::Array(layout, buffer) => {
            Argument::Array(Sample::of(element, layout, buffer, symmetric))
        }
    });
    Input {
        size,
        arguments: arguments.collect(),
        description: instance.description,
        tolerances: instance.tolerances,
        floors: None,
        target: None,
    }
}
