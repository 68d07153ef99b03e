//! SHA-256's compression function, over a message of a few blocks in each thread.

use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows};
use crate::Result;

const START: [u32; 8] =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];
const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

#[device]
fn compress(state: [u32; 8], block: &[u32; 16]) -> [u32; 8] {
    let mut w = [0u32; 64];
    w[..16].copy_from_slice(block);
    for t in 16..64 {
        let s0 = w[t - 15].rotate_right(7) ^ w[t - 15].rotate_right(18) ^ (w[t - 15] >> 3);
        let s1 = w[t - 2].rotate_right(17) ^ w[t - 2].rotate_right(19) ^ (w[t - 2] >> 10);
        w[t] = w[t - 16].wrapping_add(s0).wrapping_add(w[t - 7]).wrapping_add(s1);
    }
    let mut v = state;
    for (&k, &word) in ROUND_CONSTANTS.iter().zip(&w) {
        let [a, b, c, d, e, f, g, h] = v;
        let s1 = e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25);
        let t1 = h.wrapping_add(s1).wrapping_add((e & f) ^ (!e & g)).wrapping_add(k).wrapping_add(word);
        let s0 = a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22);
        let t2 = s0.wrapping_add((a & b) ^ (a & c) ^ (b & c));
        v = [t1.wrapping_add(t2), a, b, c, d.wrapping_add(t1), e, f, g];
    }
    std::array::from_fn(|k| state[k].wrapping_add(v[k]))
}

#[device]
fn digest(i: usize, messages: &[[u32; 16]], length: usize) -> [u32; 8] {
    messages[i * length..(i + 1) * length].iter().fold(START, compress)
}

#[kernel]
fn sha256(messages: &[[u32; 16]], digests: &mut [[u32; 8]], length: usize) {
    let i = thread::index();
    digests[i] = digest(i, messages, length);
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let n = bench.size(1 << 19, 1 << 14);
    let length = 3;
    let mut rng = Rng::new(1, 0);
    let messages = Vec::from_iter((0..n * length).map(|_| [(); 16].map(|()| rng.next_u32())));
    let expected = &|i| digest(i, &messages, length);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let messages = &bench.device.upload(&messages)?;
    Contest {
        name: "sha256",
        cuda_c: include_str!("sha256.cu"),
        opencl: include_str!("sha256.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|digests| sha256(messages, digests, length).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, digests| unsafe {
            peer.call((messages, digests, n as i32, length as i32)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(messages)?.output(output)?.int(length)?.over(&[n], None)
        },
    }
    .run(bench)
}
