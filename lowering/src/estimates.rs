//! The time model's formulas for each SCoP, and their values for a call.
//!
//! With the `formulas` option, `polyacc-to-gpu` leaves them on the module as JSON.

mod parameters;

use crate::explain::{Estimate, KernelEstimate};
use crate::options::Options;
use crate::scop::{Model, function_of};
use crate::{notes, tuning};
use parameters::Parameter;
use polyacc_cost::{Figures, Rate, Rates, encode, evaluate, saving};
use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::{self, HostTime, Program};
use polyacc_polyhedral::isl::Budget;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const ATTRIBUTE: &str = "polyacc.formulas";

/// The integers of a call, by position: a scalar's value, or an array's shape.
pub type Arguments = BTreeMap<usize, Vec<i64>>;

/// What the time model has for one SCoP.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Formulas {
    /// The function that it is in.
    pub function: String,
    /// Which of that function's SCoPs it is, unless it is a part of one.
    pub number: Option<usize>,
    /// What a tuning file knows it by.
    pub fingerprint: String,
    /// The shape of each of the function's arguments, if it is an array.
    pub signature: Vec<Option<Vec<Option<i64>>>>,
    /// The names of its kernels.
    pub kernels: Vec<String>,
    /// Its [`Figures`].
    pub words: Vec<i64>,
    /// The best few ways of mapping it, with their kernels' seconds, if a tuning gives its sizes.
    pub alternatives: Vec<(Vec<String>, f64)>,
    parameters: Vec<Option<Parameter>>,
    /// The operations of a call, and the `--min-compute` that decides in place of the model.
    threshold: Option<(Vec<i64>, u64)>,
}

/// The formulas that the passes have left on `module`, in the order of its explanations.
pub fn formulas(module: Op) -> Vec<Formulas> {
    notes::read(module, ATTRIBUTE)
}

/// Leaves a SCoP's formulas, if the options ask for that. Without a program, only the host has a time.
pub(crate) fn record<'c>(
    context: &'c Context,
    model: &Model<'c>,
    number: Option<usize>,
    program: Option<(&Program, &[String])>,
    options: &Options,
) {
    if !options.formulas {
        return;
    }
    let on_host = || Figures {
        host: HostTime::new(&model.scop, Budget(options.isl_budget))
            .map(|own| own.of_the_version(&options.config()))
            .unwrap_or_default(),
        ..Figures::default()
    };
    let function = model.op.ancestors().find(|op| op.is("func.func"));
    let arguments = function.map(|op| op.body().arguments()).unwrap_or_default();
    let (program, kernels) = program.unzip();
    let alternatives = program.iter().flat_map(|own| &own.alternatives);
    let formulas = Formulas {
        function: function_of(model.op).to_owned(),
        number,
        fingerprint: tuning::fingerprint(model),
        signature: arguments
            .iter()
            .map(|argument| shape(argument.ty()))
            .collect(),
        kernels: kernels.unwrap_or_default().to_vec(),
        words: program.map_or_else(|| on_host().encode(), |own| own.figures.encode()),
        alternatives: alternatives
            .map(|own| (own.choices.clone(), own.seconds))
            .collect(),
        parameters: model
            .parameters
            .iter()
            .map(|&value| Parameter::new(value, &arguments))
            .collect(),
        threshold: program
            .zip(options.threshold())
            .map(|(own, least)| (encode([&gpu::operations(&own.work)]), least)),
    };
    notes::add(context, model.op, ATTRIBUTE, &formulas);
}

impl Formulas {
    /// The value of each parameter, where `arguments` decide it.
    pub fn parameters(&self, arguments: &Arguments) -> Vec<Option<i64>> {
        let value = |own: &Option<Parameter>| own.as_ref()?.value(arguments);
        self.parameters.iter().map(value).collect()
    }

    /// The same, if they decide all.
    pub fn sizes(&self, arguments: &Arguments) -> Option<Vec<i64>> {
        self.parameters(arguments).into_iter().collect()
    }

    /// Whether a call is offloaded, if it must also save `start_up` seconds.
    fn is_offloaded(&self, sizes: &[i64], rates: &Rates, start_up: f64) -> bool {
        if let Some((operations, least)) = &self.threshold {
            return *least == 0
                || evaluate(operations, sizes, rates).any(|own| own >= *least as f64);
        }
        let figures = Figures::evaluate(&self.words, self.kernels.len(), sizes, rates);
        let least = rates.shortest_offload();
        !self.kernels.is_empty() && saving(figures.host, figures.device().max(least)) > start_up
    }

    /// The least parameters at which a call is offloaded, as all `arguments` grow or shrink together.
    fn break_even(&self, arguments: &Arguments, rates: &Rates, start_up: f64) -> Option<Vec<i64>> {
        /// No array may outgrow a card, and a step is a twentieth.
        const MAX_BYTES: f64 = 64e9;
        const STEP: f64 = 1.05;
        let largest = arguments
            .values()
            .flatten()
            .map(|value| value.unsigned_abs())
            .max()? as f64;
        let scaled = |size: f64| {
            let scale = |value: &i64| (*value as f64 * size / largest.max(1.0)).ceil() as i64;
            self.sizes(
                &arguments
                    .iter()
                    .map(|(&position, own)| (position, own.iter().map(scale).collect()))
                    .collect(),
            )
        };
        let fits = |sizes: &Vec<i64>| {
            let figures = Figures::evaluate(&self.words, self.kernels.len(), sizes, rates);
            figures.bytes.iter().all(|&bytes| bytes < MAX_BYTES)
        };
        let all = std::iter::successors(Some(1.0), |&size| {
            (size < MAX_BYTES).then(|| (size * STEP).ceil())
        });
        all.map_while(scaled)
            .take_while(fits)
            .find(|sizes| self.is_offloaded(sizes, rates, start_up))
    }

    /// The estimates for a call and for each kernel, if `arguments` decide all parameters. `card` names the `rates`.
    pub fn estimate(
        &self,
        arguments: &Arguments,
        card: &str,
        rates: &Rates,
    ) -> Option<(Estimate, Vec<KernelEstimate>)> {
        let (sizes, start_up) = (self.sizes(arguments)?, rates[Rate::StartUp]);
        let figures = Figures::evaluate(&self.words, self.kernels.len(), &sizes, rates);
        let (count, break_even) = (
            |value: f64| value.round() as u64,
            |start_up| {
                self.break_even(arguments, rates, start_up)
                    .filter(|sizes| !sizes.is_empty())
            },
        );
        let kernels = figures.kernels.iter().map(|own| KernelEstimate {
            ms: 1e3 * own.seconds,
            bound: own.bound().to_owned(),
            launches: count(own.launches),
            flops: count(own.flops),
            peak_ms: 1e3 * own.peak_seconds,
            traffic_bytes: count(own.traffic),
            memory_bytes: count(own.memory_bytes),
        });
        let estimate = Estimate {
            card: card.to_owned(),
            on_device: self.is_offloaded(&sizes, rates, 0.0),
            on_device_at_once: self.is_offloaded(&sizes, rates, start_up),
            host_ms: 1e3 * figures.host,
            device_ms: 1e3 * figures.device(),
            transfer_ms: 1e3 * figures.transfers(),
            to_device_ms: 1e3 * figures.copies[0],
            start_up_ms: 1e3 * start_up,
            launches: count(figures.total(|own| &own.launches)),
            bytes_to_device: count(figures.bytes[0]),
            bytes_to_host: count(figures.bytes[1]),
            flops: count(figures.total(|own| &own.flops)),
            traffic_bytes: count(figures.total(|own| &own.traffic)),
            memory_bytes_per_second: rates[Rate::MemoryBandwidth],
            pays_from: break_even(0.0),
            pays_at_once_from: break_even(start_up),
            parameters: sizes,
        };
        Some((estimate, kernels.collect()))
    }
}
