//! Selects an instruction set at run time and compiles closures for it.

use std::ffi::OsStr;
use std::sync::LazyLock;

use arrow::error::ArrowError;

/// The environment variable that caps the SIMD level. It is read once per process.
const LEVEL_CAP_VARIABLE: &str = "MAPJOIN_SIMD";

/// The values of [`LEVEL_CAP_VARIABLE`], indexed by [`InstructionSet`].
const LEVEL_NAMES: [&str; 3] = ["scalar", "avx2", "avx512"];

/// The level of this process, or the error message for an invalid [`LEVEL_CAP_VARIABLE`].
static SELECTED_LEVEL: LazyLock<Result<SimdLevel, String>> = LazyLock::new(|| {
    select_level(&std::env::var_os(LEVEL_CAP_VARIABLE).unwrap_or_default())
        .inspect(|level| log::debug!("SIMD level: {}", level.name()))
        .inspect_err(|message| log::warn!("{message}"))
});

/// Returns the highest supported level that does not exceed `cap`. An empty `cap` sets no limit.
fn select_level(cap: &OsStr) -> Result<SimdLevel, String> {
    let level_count = match LEVEL_NAMES.iter().position(|name| cap == *name) {
        Some(index) => index + 1,
        None if cap.is_empty() => LEVEL_NAMES.len(),
        None => {
            return Err(format!(
                "invalid value {cap:?} for {LEVEL_CAP_VARIABLE}: expected one of {}",
                LEVEL_NAMES.join(", ")
            ));
        }
    };
    let mut allowed_levels = SimdLevel::list_supported().into_iter().take(level_count);
    Ok(allowed_levels.next_back().unwrap_or(SimdLevel::PORTABLE))
}

/// Returns an error if `MAPJOIN_SIMD` has an invalid value.
pub fn validate_level_cap() -> Result<(), ArrowError> {
    match &*SELECTED_LEVEL {
        Ok(_) => Ok(()),
        Err(message) => Err(ArrowError::InvalidArgumentError(message.clone())),
    }
}

/// An instruction set that this CPU supports. Only feature detection constructs a `SimdLevel`, so
/// holding one proves that its instructions are safe to execute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SimdLevel(pub(super) InstructionSet);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InstructionSet {
    /// The target's baseline: SSE2 on x86-64, NEON on aarch64.
    Portable,
    /// AVX2, BMI1, BMI2, LZCNT and POPCNT.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// The `Avx2` features plus AVX-512 F, BW, DQ, VL, VBMI and VPOPCNTDQ.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl SimdLevel {
    const PORTABLE: Self = Self(InstructionSet::Portable);

    /// Returns the highest level that this CPU supports and `MAPJOIN_SIMD` allows. If that variable
    /// is invalid, returns the scalar level; [`validate_level_cap`] reports the error.
    pub fn detect() -> Self {
        *SELECTED_LEVEL.as_ref().unwrap_or(&Self::PORTABLE)
    }

    /// The value of `MAPJOIN_SIMD` that selects this level.
    pub(super) fn name(self) -> &'static str {
        LEVEL_NAMES[self.0 as usize]
    }

    /// Returns every level that this CPU supports, in ascending order.
    pub fn list_supported() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let simd_sets = {
            macro_rules! has {
                ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
            }
            let avx2 = has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt");
            let avx512 = avx2
                && has!("avx512f", "avx512bw", "avx512dq", "avx512vl")
                && has!("avx512vbmi", "avx512vpopcntdq");
            [
                avx2.then_some(InstructionSet::Avx2),
                avx512.then_some(InstructionSet::Avx512),
            ]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let simd_sets = [None];
        let detected = simd_sets.into_iter().flatten();
        [InstructionSet::Portable]
            .into_iter()
            .chain(detected)
            .map(SimdLevel)
            .collect()
    }

    /// Runs `kernel` compiled for this level. See [`run_vectorized`].
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.run_specialized(
            #[inline(always)]
            |_| kernel(),
        )
    }

    /// Like [`SimdLevel::run`], but passes the level to `kernel` as a compile-time constant, so a
    /// `match` on it is optimized away.
    #[inline(always)]
    pub fn run_specialized<R>(self, kernel: impl FnOnce(SimdLevel) -> R) -> R {
        match self.0 {
            InstructionSet::Portable => kernel(Self::PORTABLE),
            // SAFETY: `self` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => unsafe { run_with_avx2(kernel) },
            // SAFETY: `self` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => unsafe { run_with_avx512(kernel) },
        }
    }
}

/// Runs `kernel` compiled for the level that [`SimdLevel::detect`] returns.
///
/// Only inlined code is compiled with those features, so mark the closure `#[inline(always)]` and
/// use plain `for` loops over slices.
#[inline(always)]
pub fn run_vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    SimdLevel::detect().run(kernel)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn run_with_avx2<R>(kernel: impl FnOnce(SimdLevel) -> R) -> R {
    kernel(SimdLevel(InstructionSet::Avx2))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vpopcntdq")]
fn run_with_avx512<R>(kernel: impl FnOnce(SimdLevel) -> R) -> R {
    kernel(SimdLevel(InstructionSet::Avx512))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cap_selects_a_supported_level() {
        let supported_levels = SimdLevel::list_supported();
        for &level in &supported_levels {
            assert_eq!(select_level(level.name().as_ref()), Ok(level));
        }
        for cap in ["", "avx512"] {
            let level = select_level(cap.as_ref()).unwrap();
            assert_eq!(Some(&level), supported_levels.last());
        }
    }
}
