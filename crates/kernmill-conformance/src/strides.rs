//! Threads whose accesses lie a stride apart, as with pixels, structs and rows. The CPU has a way of its own for each.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::cases;

cases!(pixels_and_pairs_keep_their_neighbours, structs_are_updated_in_place, rows_add_up_from_any_start);

/// None is a whole number of vectors but the last.
const LENS: [usize; 4] = [1, 17, 1003, 4096];

fn scrambled(k: usize) -> u32 {
    (k as u32 + 1).wrapping_mul(2654435761).rotate_left(11)
}

#[device]
fn recoloured([red, green, blue, alpha]: [u8; 4], [left, right]: [i16; 2]) -> ([u8; 4], [i16; 2]) {
    (
        [255 - blue, green ^ left as u8, red.wrapping_mul(3), alpha],
        [right / 3, left.wrapping_sub(blue.into())],
    )
}

#[kernel]
fn recolour(pixels: &mut [[u8; 4]], pairs: &mut [[i16; 2]]) {
    let i = thread::index();
    if i != 16 {
        let mirrored = thread::extent::<1>()[0] - 1 - i;
        (pixels[i], pairs[mirrored]) = recoloured(pixels[i], pairs[mirrored]);
    }
}

async fn pixels_and_pairs_keep_their_neighbours(device: Device) -> Result<()> {
    for len in LENS {
        let mut host_pixels = Vec::from_iter((0..len + 4).map(|k| scrambled(k).to_le_bytes()));
        let mut host_pairs = Vec::from_iter((0..len + 4).map(|k| [k, 7 * k].map(|k| scrambled(k) as i16)));
        let mut pixels = device.upload(&host_pixels)?;
        let mut pairs = device.upload(&host_pairs)?;
        recolour(&mut pixels, &mut pairs).launch(len)?;
        for i in (0..len).filter(|&i| i != 16) {
            (host_pixels[i], host_pairs[len - 1 - i]) = recoloured(host_pixels[i], host_pairs[len - 1 - i]);
        }
        assert!(
            pixels.read_async().await? == host_pixels && pairs.read_async().await? == host_pairs,
            "{len}"
        );
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Element)]
#[repr(C)]
struct Body {
    position: [u32; 3],
    velocity: [u32; 3],
    id: u32,
}

#[device]
fn advance(body: &mut Body) {
    body.position = std::array::from_fn(|axis| body.position[axis].wrapping_add(body.velocity[axis]));
    body.velocity[1] ^= body.id;
}

#[kernel]
fn advance_all(bodies: &mut [Body]) {
    advance(&mut bodies[thread::index()]);
}

async fn structs_are_updated_in_place(device: Device) -> Result<()> {
    for len in LENS {
        let triple = |k: usize| [0, 1, 2].map(|axis| scrambled(3 * k + axis));
        let body = |k| Body { position: triple(k), velocity: triple(len + k), id: k as u32 };
        let mut host = Vec::from_iter((0..=len).map(body));
        let mut bodies = device.upload(&host)?;
        advance_all(&mut bodies).launch(len)?;
        host[..len].iter_mut().for_each(advance);
        assert!(bodies.read_async().await? == host, "{len}");
    }
    Ok(())
}

const ROW: usize = 71;

#[device]
fn row_hash(words: &[u32], row: usize) -> u32 {
    words[row * ROW..][..ROW].iter().fold(1, |hash: u32, &word| hash.wrapping_mul(31).wrapping_add(word))
}

#[kernel]
fn hash_rows(words: &[u32], hashes: &mut [u32]) {
    hashes[thread::index()] = row_hash(words, thread::index());
}

async fn rows_add_up_from_any_start(device: Device) -> Result<()> {
    for (start, len) in [(0, 1), (1, 17), (0, 1003)] {
        let host = Vec::from_iter((0..start + len * ROW).map(scrambled));
        let mut hashes = device.zeros(len)?;
        hash_rows(&device.upload(&host)?.slice(start..), &mut hashes).launch_each()?;
        let expected = (0..len).map(|row| row_hash(&host[start..], row));
        assert!(hashes.read_async().await?.into_iter().eq(expected), "{len} from {start}");
    }
    Ok(())
}
