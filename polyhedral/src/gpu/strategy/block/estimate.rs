//! Guesses at sizes, for choices that must be made before the parameters are known.

use crate::analysis::flat::range;
use crate::code::Var;
use crate::gpu::config::Config;
use crate::isl::{Result, Set};
use crate::scop::Scop;

/// A quantity in each of several scenarios: with all parameters typical, and with each in turn huge.
/// A choice that holds in all of them does not depend on which size dominates.
#[derive(Clone)]
pub struct Estimate(Vec<f64>);

impl Estimate {
    pub fn constant(scop: &Scop, value: f64) -> Self {
        Self(vec![value; scop.parameters() as usize + 1])
    }

    /// How many values `dim` takes in `times`.
    pub fn extent(scop: &Scop, times: &Set, dim: u32, config: &Config) -> Result<Self> {
        let (low, high) = range(times, &[], dim)?;
        let extent = &high - &low + 1;
        let in_scenario = |huge: u32| {
            let value = extent.evaluate(|var| {
                if var == Var::Param(huge) {
                    config.huge_size
                } else {
                    config.typical_size
                }
            });
            value.map_or(f64::INFINITY, |value| value.max(0) as f64)
        };
        Ok(Self((0..=scop.parameters()).map(in_scenario).collect()))
    }

    /// The product of the extents of `dims`.
    pub fn volume(scop: &Scop, times: &Set, dims: &[u32], config: &Config) -> Result<Self> {
        dims.iter()
            .try_fold(Self::constant(scop, 1.0), |volume, &dim| {
                Ok(
                    volume.with(&Self::extent(scop, times, dim, config)?, |one, other| {
                        one * other
                    }),
                )
            })
    }

    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(&one, &other)| combine(one, other))
                .collect(),
        )
    }

    pub fn greatest(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    /// Whether `holds` of it and `other` in every scenario.
    pub fn always(&self, other: &Self, holds: impl Fn(f64, f64) -> bool) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(&one, &other)| holds(one, other))
    }
}
