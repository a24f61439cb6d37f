//! Lets the compiler vectorise plain loops for the CPU that the program finds itself on.

/// Adding this to a small float leaves it, rounded to an integer, in the low bits of the sum.
/// Unlike `round` and `as`, that vectorises everywhere.
pub(super) const ROUNDER: f32 = 12_582_912.0;

/// Whether vector registers hold 16 floats.
pub(super) fn is_wide() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bw");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Runs `work`, compiled for the widest registers that this CPU has.
/// That reaches only what is inlined, so mark `work` and all that it calls `#[inline(always)]`.
#[allow(unsafe_code)]
pub(super) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw")]
        fn avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx2")]
        fn avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if is_wide() {
            // SAFETY: the feature was just detected.
            return unsafe { avx512(work) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the feature was just detected.
            return unsafe { avx2(work) };
        }
    }
    work()
}

/// `e^x` to about five digits, with no call and no branch to keep a loop from vectorising.
/// Tiny results become zero, because arithmetic on subnormal floats is slow.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    use std::f32::consts::{LN_2, LOG2_E};
    // e^x = 2^n * e^r, where r is small enough for a short Taylor series.
    let bounded = x.clamp(-60.0, 60.0);
    let rounded = bounded * LOG2_E + ROUNDER;
    let r = bounded - (rounded - ROUNDER) * LN_2;
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { power * series }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_close_to_the_real_one() {
        for x in (-600..=600).map(|step| step as f32 / 10.0) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-5, "at {x}");
        }
        assert_eq!(super::exp(f32::NEG_INFINITY), 0.0);
    }
}
