//! Chunks of lanes, and the few steps on them that rustc does not vectorise by itself.
//!
//! Every loop works on whole [`Chunk`]s, which it reads into locals before it writes anything. With a fixed length and
//! no aliasing to fear, rustc turns each into a few vector instructions.

pub const CHUNK: usize = 16;

/// One value of 16 neighbouring threads. A `bool` is a `u32` of all ones or all zeros.
pub type Chunk<T> = [T; CHUNK];

/// One bit for each truth.
#[inline(always)]
pub fn bits(truths: Chunk<u32>) -> u16 {
    let weights: Chunk<u32> = std::array::from_fn(|lane| truths[lane] & 1 << lane);
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every such processor has NEON, and both types are 16 plain words.
    unsafe {
        use std::arch::aarch64::*;
        let [a, b, c, d] = std::mem::transmute::<Chunk<u32>, [uint32x4_t; 4]>(weights);
        vaddvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d))) as u16
    }
    #[cfg(not(target_arch = "aarch64"))]
    {
        weights.into_iter().fold(0, |bits, weight| bits | weight) as u16
    }
}

/// Whether two chunks of integers are the same in every lane.
#[inline(always)]
pub fn equal<T: Copy + PartialEq>(a: Chunk<T>, b: Chunk<T>) -> bool {
    (0..CHUNK).fold(true, |all, lane| all & (a[lane] == b[lane]))
}

/// `new` where `bits` are set, and `old` elsewhere.
#[inline(always)]
pub fn blend<T: Copy>(bits: u16, new: Chunk<T>, mut old: Chunk<T>) -> Chunk<T> {
    for lane in 0..CHUNK {
        old[lane] = if u32::from(bits) & 1 << lane != 0 { new[lane] } else { old[lane] };
    }
    old
}
