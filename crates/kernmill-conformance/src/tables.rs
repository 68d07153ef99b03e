//! Large constant tables and local arrays, for which a shader has little room.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, has, marked};

cases![
    large_tables_of_every_shape_are_read,
    tables_of_doubles_keep_their_bits if has(Feature::F64),
    an_index_beyond_a_large_table_is_a_fault,
    a_large_table_needs_no_spare_binding,
    arrays_and_recordings_read_large_tables,
    local_arrays_may_fill_the_portable_limit,
    a_copy_of_a_large_table_may_be_changed,
];

/// A constant array whose element `$i` is `$element`.
macro_rules! table {
    ($i:ident in $len:literal => $element:expr) => {{
        let mut $i = 0u32;
        let mut table = [$element; $len];
        while $i < $len {
            table[$i as usize] = $element;
            $i += 1;
        }
        table
    }};
}

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Entry {
    weight: f32,
    step: i16,
    is_odd: bool,
}

const WORDS: [u32; 2048] = table!(i in 2048 => i.wrapping_mul(0x9E37_79B9));
const BYTES: [i8; 2500] = table!(i in 2500 => (i * 7) as i8);
const LONGS: [i64; 1100] = table!(i in 1100 => -0x1_0000_0003 * i as i64);
const ROWS: [[f32; 3]; 700] = table!(i in 700 => [i as f32, -(i as f32), 1.0 / i as f32]);
const ENTRIES: [Entry; 300] =
    table!(i in 300 => Entry { weight: i as f32 / 3.0, step: 9 - i as i16, is_odd: i % 2 == 1 });
const SQUARES: [u32; 200] = table!(i in 200 => i * i);
const SMALL: [u32; 3] = [5, 6, 7];
const DOUBLES: [f64; 1500] = table!(i in 1500 => -1.0 / i as f64);
/// More than two uniforms hold.
static HUGE: [u32; 40_001] = table!(i in 40_001 => i * i);

const PLACES: [u32; 7] = [0, 1, 2, 299, 1099, 2047, 2499];

#[device]
fn look_up(i: u32) -> [i64; 6] {
    let i = i as usize;
    let Entry { weight, step, is_odd } = ENTRIES[i % 300];
    let float_bits = ROWS[i % 700][i % 3].to_bits() ^ weight.to_bits();
    let from_entry = if is_odd { step as i64 } else { 0 };
    [
        WORDS[i % 2048] as i64,
        BYTES[i] as i64,
        LONGS[i % 1100],
        float_bits as i64,
        from_entry,
        SMALL[i % 3] as i64,
    ]
}

async fn large_tables_of_every_shape_are_read(device: Device) -> Result<()> {
    agree!(device, PLACES, look_up);
    Ok(())
}

async fn tables_of_doubles_keep_their_bits(device: Device) -> Result<()> {
    agree!(device, PLACES, |i: u32| DOUBLES[i as usize % 1500]);
    Ok(())
}

#[kernel]
fn replace(x: &mut [u32]) {
    let i = thread::index();
    x[i] = WORDS[x[i] as usize]; // here: beyond
}

async fn an_index_beyond_a_large_table_is_a_fault(device: Device) -> Result<()> {
    let mut x = device.upload(&[2048])?;
    replace(&mut x).launch(1)?;
    let line = marked("tables.rs", include_str!("tables.rs"), "beyond");
    fails(x.read_async().await, ErrorKind::Fault, &["the len is 2048 but the index is 2048", &line]);
    Ok(())
}

/// With the page for its faults, it has all 8 storage bindings of a plain device.
#[kernel]
fn crowded(a: &[u32], b: &[u32], c: &[u32], d: &[u32], e: &[u32], f: &[u32], x: &mut [u32]) {
    let i = thread::index();
    let at = (x[i] + a[0] + b[0] + c[0] + d[0] + e[0] + f[0]) as usize;
    x[i] = HUGE[at] ^ WORDS[at % 2048];
}

async fn a_large_table_needs_no_spare_binding(device: Device) -> Result<()> {
    let places = [6, 16_383, 16_384, 32_767, 32_768, 40_000];
    let (one, mut x) = (device.upload(&[1])?, device.upload(&places.map(|at| at as u32 - 6))?);
    crowded(&one, &one, &one, &one, &one, &one, &mut x).launch_each()?;
    assert_eq!(x.read_async().await?, places.map(|at| HUGE[at] ^ WORDS[at % 2048]));
    Ok(())
}

async fn arrays_and_recordings_read_large_tables(device: Device) -> Result<()> {
    let places = device.array(&PLACES, [PLACES.len()]);
    let bytes = places.map(device_fn!(|i: u32| BYTES[i as usize] as i32));
    let total = (bytes + places.map(device_fn!(|i: u32| (WORDS[i as usize % 2048] >> 16) as i32))).sum();
    let expected = PLACES.map(|i| BYTES[i as usize] as i32 + (WORDS[i as usize % 2048] >> 16) as i32);
    assert_eq!(total.to_vec_async().await?, [expected.iter().sum::<i32>()]);

    let mut x = device.zeros(2)?;
    let recording = device.record(|| replace(&mut x).launch_each())?;
    for places in [[3, 2047], [1000, 1]] {
        x.write(&places)?;
        recording.launch()?;
        assert_eq!(x.read_async().await?, places.map(|at| WORDS[at as usize]));
    }
    Ok(())
}

#[device]
fn changed_copy(i: u32) -> u32 {
    let mut copy = SQUARES;
    copy[i as usize % 200] = 1;
    copy[2] ^ copy[(i as usize + 1) % 200]
}

async fn a_copy_of_a_large_table_may_be_changed(device: Device) -> Result<()> {
    agree!(device, PLACES, changed_copy);
    Ok(())
}

/// The arrays have 8 KiB between them, and a barrier depends on one.
#[kernel(workgroup = 2)]
fn roomy(turns: u32, x: &mut [u32]) {
    let (mut own, mut common) = ([0u32; 2040], [0u32; 8]);
    let (passed, t) = (workgroup::shared::<[u32; 2]>(), workgroup::thread_index());
    for k in 0..2040 {
        own[k] = WORDS[k] ^ x[t];
    }
    common[turns as usize % 8] = turns;
    for _ in 0..common[(turns as usize + 8) % 8] {
        passed[t] = own[x[t] as usize];
        workgroup::barrier();
    }
    x[t] = passed[1 - t];
}

async fn local_arrays_may_fill_the_portable_limit(device: Device) -> Result<()> {
    let mut x = device.upload(&[5, 2039])?;
    let call = roomy(1, &mut x);
    assert!(most_bytes_of_variables(&call.source(Target::Wgsl)?) <= 8192, "WebKit would refuse it");
    call.launch(Grid::workgroups(1))?;
    assert_eq!(x.read_async().await?, [WORDS[2039] ^ 2039, WORDS[5] ^ 5]);
    Ok(())
}

/// In any one function of a shader whose scalars all have 4 bytes.
fn most_bytes_of_variables(wgsl: &str) -> usize {
    let scalars = |declaration: &str| {
        let first_line = declaration.lines().next()?;
        first_line.split_once("array<")?.1.split([' ', '>']).nth(1)?.parse().ok()
    };
    let bytes =
        |function: &str| function.split("var ").skip(1).map(|rest| 4 * scalars(rest).unwrap_or(1)).sum();
    wgsl.split("\nfn ").map(bytes).max().unwrap_or(0)
}
