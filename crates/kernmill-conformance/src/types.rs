//! Tuples, arrays, options, enums, structs and `Complex`: as locals, constants, arguments and elements.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, has, map, pairs, sentinel};

cases!(
    tuples_and_nested_arrays_are_values,
    options_have_stds_methods,
    plain_enums_match_and_cast,
    enums_are_elements,
    structs_are_built_updated_and_compared,
    complex_numbers_agree_with_num_complex,
    padded_structs_keep_the_hosts_layout,
    wide_structs_keep_the_hosts_layout if has(Feature::F64),
    tuples_and_options_are_arguments,
    constants_and_statics_are_tables,
    sixteen_byte_elements_move_whole_at_any_alignment,
    constant_arguments_are_compiled_in,
);

async fn tuples_and_nested_arrays_are_values(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2, 5]), |[a, b]: [u32; 2]| {
        let mut nested = (a, [(b, [a, 7]), (3, [b, 9])], ((), true));
        let before = nested;
        nested.1[a as usize % 2].1[b as usize % 2] += 10;
        let mut cube = [[[1u8; 2]; 3]; 2];
        cube[a as usize % 2][b as usize % 3] = [a as u8, b as u8];
        cube[0] = cube[b as usize % 2];
        #[allow(clippy::clone_on_copy)]
        let row = cube[0].clone();
        [
            nested.1[0].1[0] + nested.1[1].1[1],
            before.1[1].1[1],
            (before == nested) as u32 + 2 * ((a, b) < (b, 2)) as u32 + 4 * ([a, 1] >= [b, b]) as u32,
            row[1][0] as u32 + 10 * row[2][1] as u32,
            (row[..2] == cube[1][1..]) as u32,
        ]
    });
    Ok(())
}

#[device]
fn halve(x: u32) -> Option<u32> {
    x.is_multiple_of(2).then_some(x / 2)
}

#[device]
fn option_methods([a, b]: [u32; 2]) -> [u32; 20] {
    let (p, q, mut slot) = (halve(a), halve(b), None);
    for k in 0..a {
        if slot.is_none_or(|best| k % 3 > best) {
            slot = Some(k % 3);
        }
    }
    let mut held = p;
    if let Some(value) = held.as_mut() {
        *value += 1;
    }
    let (taken, replaced) = (held.take(), held.replace(b));
    let nested = (a > 1).then(|| halve(b));
    [
        p.unwrap_or(99),
        p.unwrap_or_default(),
        p.unwrap_or_else(|| b + 50),
        p.map(|x| x + b).unwrap_or(99),
        p.map_or(99, |x| x * 3),
        p.map_or_else(|| b + 1, |x| x * 3),
        p.and(q).unwrap_or(99),
        p.and_then(halve).unwrap_or(99),
        p.or(q).unwrap_or(99),
        p.or_else(|| halve(a + 1)).unwrap(),
        p.xor(q).unwrap_or(99),
        p.filter(|x| *x > 1).unwrap_or(99),
        p.zip(q).map_or(99, |(x, y)| x * 10 + y),
        p.as_ref().copied().is_some_and(|x| x == b) as u32,
        (p == q) as u32 + 2 * (p < q) as u32 + 4 * (p >= Some(1)) as u32,
        slot.unwrap_or(99),
        taken.unwrap_or(99),
        replaced.is_none() as u32 + held.expect("just replaced"),
        match nested {
            Some(Some(x)) => x,
            Some(None) => 98,
            None => 99,
        },
        [p, None, q][b as usize % 3].unwrap_or(99),
    ]
}

async fn options_have_stds_methods(device: Device) -> Result<()> {
    agree!(device, pairs(&[0, 1, 2, 3, 4, 8]), option_methods);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Left = -1,
    None,
    Right = 7,
}

async fn plain_enums_match_and_cast(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2], |k: u32| {
        let turn = [Turn::Left, Turn::None, Turn::Right][k as usize];
        let back = match turn {
            Turn::Left => Turn::Right,
            Turn::None => turn,
            Turn::Right => Turn::Left,
        };
        [turn as i32, back as u8 as i32, (turn == back) as i32, k.cmp(&1).reverse() as i32]
    });
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(i8)]
enum Phase {
    Solid = -3,
    Liquid = 0,
    Gas = 100,
}

async fn enums_are_elements(device: Device) -> Result<()> {
    let hottest = Phase::Gas;
    agree!(device, [Phase::Solid, Phase::Liquid, Phase::Gas], |phase: Phase| match phase {
        Phase::Solid if phase as i32 == -3 => Phase::Liquid,
        _ if phase == hottest => Phase::Solid,
        _ => hottest,
    });
    Ok(())
}

#[device]
#[derive(Clone, Copy, Default, PartialEq)]
struct Span<T> {
    start: T,
    len: u32,
    marks: [Option<u8>; 2],
}

struct Meters(u32, bool);

async fn structs_are_built_updated_and_compared(device: Device) -> Result<()> {
    agree!(device, pairs(&[0u32, 1, 2]), |[start, len]: [u32; 2]| {
        let first = Span { len, start, ..Default::default() };
        let mut spans = [first, Span { start: 2, ..first }, Span::default()];
        spans[len as usize].marks[start as usize % 2] = Some(4);
        let Meters(far, exact) = if start > len { Meters(start, true) } else { Meters(9, false) };
        let Span { marks: [mark, _], .. } = spans[1];
        [
            (spans[0] == spans[1]) as u32,
            (spans[2] != first) as u32,
            far + exact as u32,
            mark.unwrap_or(0).into(),
        ]
    });
    Ok(())
}

async fn complex_numbers_agree_with_num_complex(device: Device) -> Result<()> {
    let values = [Complex::new(1.0f32, 1.0), Complex::new(-2.0, 2.0), Complex::new(0.5, -0.5)];
    let function = |[a, b]: [Complex<f32>; 2]| {
        let mut c = a * b + Complex::i();
        c -= 2.0 * b.conj();
        c *= b.norm_sqr();
        [c, a / b, -a - 1.0, b.inv().scale(3.0), 4.0 / a, Complex::new((a == b) as u8 as f32, 0.0)]
    };
    let on_device = device_fn!(|[a, b]: [Complex<f32>; 2]| {
        let mut c = a * b + Complex::i();
        c -= 2.0 * b.conj();
        c *= b.norm_sqr();
        [c, a / b, -a - 1.0, b.inv().scale(3.0), 4.0 / a, Complex::new((a == b) as u8 as f32, 0.0)]
    });
    let inputs = pairs(&values);
    assert_eq!(map(&device, &inputs, on_device).await?, inputs.into_iter().map(function).collect::<Vec<_>>());
    let round_trip = device_fn!(|z: Complex<f32>| (Complex::from_polar(z.norm(), z.arg()) - z).norm());
    assert!(map(&device, &values, round_trip).await?.iter().all(|error| *error < 1e-5));
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Inner(i16, bool);

/// It has padding after `tag`, inside `inner` and at its end.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Padded<W> {
    tag: i8,
    wide: W,
    half: f16,
    inner: [Inner; 2],
    bytes: [u8; 3],
    phase: Phase,
    last: u8,
}

#[kernel(workgroup = 8)]
fn rotate_and_edit<W: Element>(items: &mut [Padded<W>], extra: Padded<W>) {
    let (tile, i, t) = (workgroup::shared::<[Padded<W>; 9]>(), thread::index(), workgroup::thread_index());
    tile[t] = items[i];
    if t == 0 {
        tile[8] = extra;
    }
    workgroup::barrier();
    items[i] = tile[t + 1];
    items[i].inner[t % 2].0 -= 300;
    items[i].bytes[t % 3] = items[i].tag as u8;
}

async fn check_layout<W: Element + PartialEq + std::fmt::Debug>(
    device: &Device,
    wide: fn(u8) -> W,
) -> Result<()> {
    let item = |k: u8| Padded {
        tag: -(k as i8),
        wide: wide(k),
        half: f16::from(k),
        inner: [Inner(-i16::from(k), k > 4), Inner(1000, k < 9)],
        bytes: [k, 200, k + 100],
        phase: [Phase::Solid, Phase::Gas][usize::from(k % 2)],
        last: !k,
    };
    let mut items = device.upload(&(0..16).map(item).collect::<Vec<_>>())?;
    rotate_and_edit(&mut items, item(77)).launch(Grid::workgroups(2))?;
    let expected = (0..16).map(|i| {
        let (mut next, t) = (item(if i % 8 == 7 { 77 } else { i + 1 }), usize::from(i % 8));
        next.inner[t % 2].0 -= 300;
        next.bytes[t % 3] = next.tag as u8;
        next
    });
    assert_eq!(items.read_async().await?, expected.collect::<Vec<_>>());
    Ok(())
}

async fn padded_structs_keep_the_hosts_layout(device: Device) -> Result<()> {
    check_layout(&device, |k| Complex::new(f32::from(k), -1.5)).await?;
    check_layout(&device, |k| u16::from(k) * 257).await
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Wide(u32, i64, u8, f64);

async fn wide_structs_keep_the_hosts_layout(device: Device) -> Result<()> {
    check_layout(&device, |k| Wide(k.into(), -(i64::from(k) << 40), k, f64::from(k) / 3.0)).await
}

#[kernel]
fn unpack((a, (b, flag)): (i8, (u16, bool)), maybe: Option<[i32; 2]>, out: &mut [i32]) {
    let i = thread::index();
    out[i] = a as i32 + if flag { b as i32 } else { 0 } + maybe.map_or(-1000, |pair| pair[i]);
}

async fn tuples_and_options_are_arguments(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 2)?;
    unpack((-5, (60_000, true)), Some([1, 2]), &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [59_996, 59_997]);
    unpack((-5, (60_000, false)), None, &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [-1005; 2]);
    Ok(())
}

const STEPS: [(i8, Option<u16>); 3] = [(-1, None), (5, Some(600)), (-128, Some(1))];
const TAPS: &[i32] = &[3, -1, 4, -1, 5];
const MAGIC: &[u8; 3] = b"abc";
static CORNERS: [Inner; 2] = [Inner(-7, true), Inner(9, false)];

async fn constants_and_statics_are_tables(device: Device) -> Result<()> {
    agree!(device, [0u32, 1, 2], |k: u32| {
        const { assert!(TAPS.len() == 5) };
        let k = k as usize;
        let (step, extra) = STEPS[k];
        [
            step as i32 + extra.unwrap_or(0) as i32,
            TAPS[k + 1] * TAPS.len() as i32 + TAPS[k..].iter().sum::<i32>(),
            (MAGIC[k] - b'a') as i32,
            CORNERS[k % 2].0 as i32 + CORNERS[k / 2].1 as i32,
            (std::f32::consts::PI * k as f32) as i32 + size_of::<Inner>() as i32,
        ]
    });
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    id: u32,
}

#[kernel]
fn swizzle(x: &[[f32; 4]], out: &mut [Particle]) {
    let [a, b, c, d] = x[thread::index()];
    out[thread::index()] = Particle { position: [c, b, a], id: d as u32 };
}

async fn sixteen_byte_elements_move_whole_at_any_alignment(device: Device) -> Result<()> {
    let x = device.upload(&(0..408).map(|k| k as f32).collect::<Vec<_>>())?;
    for (from, to) in [(0, 0), (1, 0), (4, 3), (2, 2), (0, 4)] {
        let mut out = device.upload(&[7u32; 408])?;
        swizzle(&x.slice(from..from + 400).reinterpret(), &mut out.slice_mut(to..to + 400).reinterpret_mut())
            .launch_each()?;
        let mut expected = [7; 408];
        for (k, words) in expected[to..to + 400].chunks_mut(4).enumerate() {
            let first = (from + 4 * k) as u32;
            let bits = |offset| ((first + offset) as f32).to_bits();
            words.copy_from_slice(&[bits(2), bits(1), bits(0), first + 3]);
        }
        assert_eq!(out.read_async().await?, expected);
    }
    Ok(())
}

#[kernel]
fn power(#[constant] exponent: u32, #[constant] offsets: Option<[u32; 2]>, x: &mut [u32]) {
    let (i, mut result, mut turns) = (thread::index(), 1, 0);
    #[unroll]
    while turns < exponent {
        (result, turns) = (result * x[i], turns + 1);
    }
    #[unroll]
    for _ in 0..exponent {
        result += 1;
    }
    x[i] = result + offsets.map_or(0, |offsets| offsets[i]);
}

async fn constant_arguments_are_compiled_in(device: Device) -> Result<()> {
    for (exponent, offsets, expected) in
        [(0, None, [1, 1]), (3, None, [11, 30]), (3, Some([100, 200]), [111, 230])]
    {
        let mut x = device.upload(&[2, 3])?;
        power(exponent, offsets, &mut x).launch_each()?;
        assert_eq!(x.read_async().await?, expected);
    }
    let mut x = device.zeros(2)?;
    assert!(power(1, Some([123_456; 2]), &mut x).source(Target::Wgsl)?.contains("123456"));
    Ok(())
}
