//! The processor's instruction sets.

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Simd {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    /// The portable loops, which the compiler was allowed to vectorise.
    #[cfg(target_feature = "simd128")]
    Simd128,
    Portable,
}

impl Simd {
    /// The best there is, unless `KERNMILL_SIMD` names another.
    pub fn choose() -> Result<Self, String> {
        let mut present = vec![];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2")
                && has!("fma")
                && has!("f16c")
                && has!("bmi1")
                && has!("bmi2")
                && has!("lzcnt")
                && has!("popcnt");
            let avx512 = avx2
                && has!("avx512f")
                && has!("avx512dq")
                && has!("avx512bw")
                && has!("avx512vl")
                && has!("avx512cd");
            present.extend(avx512.then_some(Self::Avx512).into_iter().chain(avx2.then_some(Self::Avx2)));
        }
        #[cfg(target_arch = "aarch64")]
        present.push(Self::Neon);
        #[cfg(target_feature = "simd128")]
        present.push(Self::Simd128);
        present.extend([Self::Portable]);
        let Some(wanted) = std::env::var("KERNMILL_SIMD").ok().filter(|name| !name.is_empty()) else {
            return Ok(present[0]);
        };
        present.iter().copied().find(|simd| simd.name() == wanted).ok_or_else(|| {
            let names: Vec<_> = present.iter().map(|simd| simd.name()).collect();
            format!("KERNMILL_SIMD is `{wanted}`, but this processor has {}", names.join(", "))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon => "neon",
            #[cfg(target_feature = "simd128")]
            Self::Simd128 => "simd128",
            Self::Portable => "portable",
        }
    }

    /// Runs `work`, which must be `#[inline(always)]`, compiled for this instruction set, or for AVX2 in place of AVX-512.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,fma,f16c,bmi1,lzcnt,popcnt")]
            fn avx2<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            #[inline(never)]
            fn portable<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `choose` makes only the values whose features it has detected.
            if self == Self::Portable { portable(work) } else { unsafe { avx2(work) } }
        }
        #[cfg(not(target_arch = "x86_64"))]
        work()
    }
}
