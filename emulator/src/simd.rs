//! Compiles hot loops a second time for AVX2 and FMA, and picks a version when the code runs.
//!
//! Only code that is inlined into the wrappers gains, so callers mark their closures
//! `#[inline(always)]`.

/// Runs `work` with the widest instructions that this processor has.
#[inline(always)]
pub fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        static HAS_AVX2: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("fma")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt")
        });

        #[inline(never)]
        fn with_baseline<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        if *HAS_AVX2 {
            // SAFETY: the processor has every feature that `with_avx2` is compiled for.
            unsafe { with_avx2(work) }
        } else {
            with_baseline(work)
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    work()
}
