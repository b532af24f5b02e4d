//! This thread's isl context, its options, its errors and its operation budget.

use isl_rs::{Context, LibISLError, Options};

/// Why an isl computation gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The phase used up its operations.
    #[error("isl ran out of its operation budget")]
    OutOfBudget,
    /// isl refused its input, or produced something that polyacc cannot express.
    #[error("{0}")]
    Failed(String),
}

/// The result of an isl computation.
pub type Result<T> = std::result::Result<T, Error>;

impl From<LibISLError> for Error {
    fn from(error: LibISLError) -> Self {
        // isl-rs leaves the error of a failed predicate in the context.
        with(Context::reset_error);
        Self::Failed(format!("isl: {error}"))
    }
}

thread_local! {
    // Objects are `!Send`, so none meets another thread's context.
    static CONTEXT: Context = configured().expect("isl accepts its own options");
}

fn configured() -> std::result::Result<Context, LibISLError> {
    const ON_ERROR_CONTINUE: i32 = 1;
    let context = Context::alloc();
    Options::set_on_error(&context, ON_ERROR_CONTINUE)?;
    // A kernel needs parallel loops outermost, and fusion must not cost it any.
    Options::set_schedule_outer_coincidence(&context, 1)?;
    Options::set_schedule_maximize_band_depth(&context, 1)?;
    Options::set_schedule_maximize_coincidence(&context, 1)?;
    Options::set_schedule_whole_component(&context, 0)?;
    // Larger coefficients make no useful schedule, and the search for them does not end soon.
    Options::set_schedule_max_coefficient(&context, 16)?;
    super::ffi::detect_min_max(&context);
    Ok(context)
}

pub(super) fn with<T>(use_context: impl FnOnce(&Context) -> T) -> T {
    CONTEXT.with(use_context)
}

/// How many isl operations one phase may take. Unlike a time limit, it runs out at the same point
/// on every machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget(pub u64);

impl Budget {
    /// Runs one phase. Phases do not nest.
    pub(crate) fn spend<T>(self, name: &str, phase: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Unlimit;
        impl Drop for Unlimit {
            fn drop(&mut self) {
                with(|context| context.set_max_operations(0));
            }
        }

        let _span = tracing::debug_span!("isl", phase = name).entered();
        with(|context| {
            context.reset_operations();
            // isl reads 0 as no limit.
            context.set_max_operations(self.0.max(1));
        });
        let _unlimit = Unlimit;
        // isl reports a spent budget in many ways, but then cannot even allocate a zero.
        let spent = || with(|context| isl_rs::Val::zero(context).is_err());
        phase().map_err(|error| if spent() { Error::OutOfBudget } else { error })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isl::{UnionAccessInfo, UnionMap};

    /// An isl without the null check of `bindings/isl` crashes at a few of these points.
    #[test]
    fn a_budget_may_run_out_at_any_operation() -> Result<()> {
        let [reads, writes, order] = [
            "[n, m, p] -> { S[i, j, k] -> A[m - i - 1, k] : 0 <= i, j < 4n and 0 <= k < p }",
            "[n, m, p] -> { T[i, j, k] -> A[i, j + 4] : 0 <= i, j < 4n and 0 <= k < p }",
            "{ S[i, j, k] -> [i, j, k, 0]; T[i, j, k] -> [i, j, k, 1] }",
        ]
        .map(|text| UnionMap::parse(text).unwrap());
        let accesses = (UnionAccessInfo::from_sink(&reads)?.set_kill(&writes)?)
            .set_may_source(&writes)?
            .set_schedule_map(&order)?;
        let analyse = |limit| Budget(limit).spend("flow", || accesses.compute_flow().map(drop));
        for limit in 1..3000 {
            assert_eq!(analyse(limit), Err(Error::OutOfBudget), "{limit}");
        }
        analyse(1_000_000)
    }
}
