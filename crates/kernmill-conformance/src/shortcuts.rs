//! Code for which the compiler has a shorter way: fields that load as vectors, clamped floats as indices, short loops,
//! and indices that follow from a thread's place.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, map, pairs, sentinel};

cases!(
    division_by_constants,
    fields_of_several_types_move_together,
    three_of_four_scalars_may_end_a_buffer,
    a_clamped_float_is_an_index,
    min_and_max_pass_over_nan,
    a_short_loop_of_any_length_keeps_its_order,
    an_option_is_tested_where_it_is_made,
    an_index_from_the_threads_place_faults_in_the_one_thread,
);

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Node {
    zenith: [f32; 3],
    first: u32,
    weight: f32,
    balance: i32,
    count: u32,
    area: f32,
}

async fn fields_of_several_types_move_together(device: Device) -> Result<()> {
    let node = |k: u32| {
        let x = k as f32;
        Node {
            zenith: [x, -x, 0.5],
            first: !k,
            weight: x + 0.25,
            balance: 3 - k as i32,
            count: k,
            area: -0.0,
        }
    };
    let nodes = Vec::from_iter((0..9).map(node));
    agree!(device, nodes.clone(), |node: Node| Node { count: node.first, first: node.count, ..node });
    agree!(device, nodes, |node: Node| (node.zenith[2] + node.zenith[1] + node.first as f32) * node.area);
    Ok(())
}

#[kernel]
fn three_of_four(x: &[u32], out: &mut [u32]) {
    let i = 4 * thread::index();
    let sum = x[i + 2] + 10 * x[i] + 100 * x[i + 1];
    out[i / 4] = if sum < 1000 { x[i + 3] } else { sum };
}

async fn three_of_four_scalars_may_end_a_buffer(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 2)?;
    three_of_four(&device.upload(&[1, 2, 3, 4, 5, 60, 7])?, &mut out).launch(2)?;
    assert_eq!(out.read_async().await?, [4, 6057]);
    three_of_four(&device.upload(&[1, 2, 3, 4, 5, 6, 7])?, &mut out).launch(2)?;
    fails(out.read_async().await, ErrorKind::Fault, &["the len is 7 but the index is 7"]);
    Ok(())
}

const FLOATS: [f32; 10] = [f32::NAN, f32::NEG_INFINITY, -3e9, -0.5, 0.0, 2.5, 3.999, 4.0, 5e9, f32::INFINITY];
const SQUARES: [u32; 4] = [0, 1, 4, 9];

#[allow(clippy::manual_clamp, reason = "the two treat NaN differently")]
async fn a_clamped_float_is_an_index(device: Device) -> Result<()> {
    agree!(device, FLOATS, |x: f32| SQUARES[x.max(0.0).min(3.0) as usize]);
    agree!(device, FLOATS, |x: f32| SQUARES[x.min(3.9) as usize]);
    agree!(device, FLOATS, |x: f32| SQUARES[x.clamp(-9.0, 3.5).floor() as usize]);
    // A limit that may be NaN limits nothing.
    agree!(device, pairs(&FLOATS), |[x, limit]: [f32; 2]| x.min(limit.clamp(0.0, 3.0)) as u64 / 3);
    let rounded_up = device_fn!(|x: f32| SQUARES[x.min(3.5).ceil() as usize]);
    fails(map(&device, &[3.25], rounded_up).await, ErrorKind::Fault, &["the index is 4"]);
    Ok(())
}

async fn min_and_max_pass_over_nan(device: Device) -> Result<()> {
    agree!(device, pairs(&FLOATS), |[a, b]: [f32; 2]| [a.min(b), a.max(b), a.min(1.5), a.max(1.5)]);
    Ok(())
}

#[device]
fn hash_of(bytes: &[u8]) -> u32 {
    bytes.iter().fold(7, |hash, &byte| hash.wrapping_mul(31) ^ u32::from(byte))
}

#[kernel]
fn hashes(bytes: &[u8], out: &mut [[u32; 2]]) {
    let i = thread::index();
    out[i] = [hash_of(&bytes[..i]), hash_of(&bytes[i..])];
}

async fn a_short_loop_of_any_length_keeps_its_order(device: Device) -> Result<()> {
    let bytes = b"unrolled by four";
    let mut out = sentinel(&device, bytes.len() + 1)?;
    hashes(&device.upload(bytes)?, &mut out).launch_each()?;
    let expected = Vec::from_iter((0..=bytes.len()).map(|i| [hash_of(&bytes[..i]), hash_of(&bytes[i..])]));
    assert_eq!(out.read_async().await?, expected);
    Ok(())
}

#[device]
fn exact_quotient(a: u32, b: u32) -> Option<u32> {
    if b == 0 {
        return None;
    }
    if a.is_multiple_of(b) { Some(a / b) } else { None }
}

async fn an_option_is_tested_where_it_is_made(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 1, 2, 3, 6, 36]), |[a, b]: [u32; 2]| {
        let mut total = 0;
        for divisor in b..b + a % 5 + 2 {
            if let Some(first) = exact_quotient(a, divisor)
                && let Some(second) = exact_quotient(first, divisor)
            {
                total += 100 * second + first;
            } else if exact_quotient(divisor, a).is_none() {
                continue;
            }
            total += 1;
        }
        total
    });
    Ok(())
}

#[kernel(workgroup = 32)]
fn butterfly<const LEN: usize>(out: &mut [u32]) {
    let tile = workgroup::shared::<[u32; LEN]>();
    let t = workgroup::thread_index();
    tile[2 * t - (t & 7) + 8] = t as u32;
    workgroup::barrier();
    out[t] = tile[t + 31];
}

async fn an_index_from_the_threads_place_faults_in_the_one_thread(device: Device) -> Result<()> {
    let mut expected = [0; 64];
    (0..32).for_each(|t| expected[2 * t - (t & 7) + 8] = t as u32);
    let mut out = sentinel(&device, 32)?;
    butterfly::<64>(&mut out).launch(Grid::workgroups(1))?;
    assert_eq!(out.read_async().await?, expected[31..63]);
    butterfly::<63>(&mut out).launch(Grid::workgroups(1))?;
    fails(out.read_async().await, ErrorKind::Fault, &["the index is 63", "thread [31]"]);
    Ok(())
}

async fn division_by_constants(device: Device) -> Result<()> {
    macro_rules! in_each {
        ($($ty:ident),*) => {$(
            let ends = [0, 1, 6, 7, 8, 255, 640, 641, !0, !6, !7, $ty::MIN, $ty::MIN + 1, $ty::MAX - 1, $ty::MAX];
            let spread = (1..200).map(|k: $ty| k.wrapping_mul(0x9e37_79b9_7f4a_7c15u64 as $ty));
            agree!(device, Vec::from_iter(ends.into_iter().chain(spread)), |a: $ty| {
                [a / 3, a % 7, a / 8, a % 8, a / 255, a / 641, a % 1_000_000_007, a / $ty::MAX, a % ($ty::MAX - 2)]
            });
        )*};
    }
    in_each!(u32, i32, u64, i64);
    Ok(())
}
