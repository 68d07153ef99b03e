//! The processor's instruction sets, and the few steps that need their own instructions in each.
//!
//! Every loop works on whole [`Chunk`]s, which it reads into locals before it writes anything. With a fixed length and
//! no aliasing to fear, rustc turns each into a few vector instructions.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// The lanes of a chunk, which fill one AVX-512 register with 32 bits each.
pub const CHUNK: usize = 16;

/// One value of 16 neighbouring threads. A `bool` is a `u32` of all ones or all zeros.
pub type Chunk<T> = [T; CHUNK];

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
            let avx2 = has!("avx2") && has!("fma") && has!("bmi1") && has!("lzcnt") && has!("popcnt");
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

    /// Runs `work`, which must be `#[inline(always)]`, compiled for this instruction set.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce(Self) -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(
                enable = "avx512f,avx512dq,avx512bw,avx512vl,avx512cd,avx2,fma,bmi1,lzcnt,popcnt"
            )]
            fn avx512<T>(work: impl FnOnce(Simd) -> T) -> T {
                work(Simd::Avx512)
            }
            #[target_feature(enable = "avx2,fma,bmi1,lzcnt,popcnt")]
            fn avx2<T>(work: impl FnOnce(Simd) -> T) -> T {
                work(Simd::Avx2)
            }
            #[inline(never)]
            fn portable<T>(work: impl FnOnce(Simd) -> T) -> T {
                work(Simd::Portable)
            }
            // SAFETY: `choose` makes only the values whose features it has detected.
            unsafe {
                match self {
                    Self::Avx512 => avx512(work),
                    Self::Avx2 => avx2(work),
                    Self::Portable => portable(work),
                }
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        work(self)
    }

    /// One bit for each truth.
    #[inline(always)]
    pub fn bits(self, truths: Chunk<u32>) -> u16 {
        // SAFETY: the instruction set is present, and the transmutes are between plain 64-byte types.
        #[allow(unused_unsafe)]
        unsafe {
            match self {
                #[cfg(target_arch = "x86_64")]
                Self::Avx512 => _mm512_movepi32_mask(std::mem::transmute::<Chunk<u32>, __m512i>(truths)),
                #[cfg(target_arch = "x86_64")]
                Self::Avx2 => {
                    let [low, high] = std::mem::transmute::<Chunk<u32>, [__m256; 2]>(truths);
                    (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16
                }
                #[cfg(target_arch = "aarch64")]
                Self::Neon => {
                    let weights: Chunk<u32> = std::array::from_fn(|lane| truths[lane] & 1 << lane);
                    let [a, b, c, d] = std::mem::transmute::<Chunk<u32>, [uint32x4_t; 4]>(weights);
                    vaddvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d))) as u16
                }
                _ => (0..CHUNK).fold(0, |bits, lane| bits | truths[lane] & 1 << lane) as u16,
            }
        }
    }

    /// Whether two chunks of integers are the same in every lane.
    #[inline(always)]
    pub fn equal<T: Copy + PartialEq>(self, a: Chunk<T>, b: Chunk<T>) -> bool {
        #[cfg(target_arch = "x86_64")]
        if size_of::<T>() == 4 {
            use std::mem::transmute_copy as cast;
            // SAFETY: the instruction set is present, and the chunks are 64 bytes of plain numbers.
            unsafe {
                if self == Self::Avx512 {
                    return _mm512_cmpneq_epi32_mask(cast(&a), cast(&b)) == 0;
                } else if self == Self::Avx2 {
                    let [a0, a1]: [__m256i; 2] = cast(&a);
                    let [b0, b1]: [__m256i; 2] = cast(&b);
                    let difference = _mm256_or_si256(_mm256_xor_si256(a0, b0), _mm256_xor_si256(a1, b1));
                    return _mm256_testz_si256(difference, difference) != 0;
                }
            }
        }
        (0..CHUNK).fold(true, |all, lane| all & (a[lane] == b[lane]))
    }

    /// `new` where `bits` are set, and `old` elsewhere.
    #[inline(always)]
    pub fn blend<T: Copy>(self, bits: u16, new: Chunk<T>, mut old: Chunk<T>) -> Chunk<T> {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Avx512 && size_of::<T>() == 4 {
            use std::mem::transmute_copy as cast;
            // SAFETY: the instruction set is present, and the chunks are 64 bytes of plain numbers.
            return unsafe { cast(&_mm512_mask_mov_epi32(cast(&old), bits, cast(&new))) };
        }
        for lane in 0..CHUNK {
            old[lane] = if u32::from(bits) & 1 << lane != 0 { new[lane] } else { old[lane] };
        }
        old
    }
}

/// Asks for the memory some way after an address, which a later batch will want. Any address will do.
#[inline(always)]
pub fn prefetch_after(_address: *const u8) {
    // SAFETY: a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(_address.wrapping_add(4096).cast());
    }
}
