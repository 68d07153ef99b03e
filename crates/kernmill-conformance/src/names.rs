//! Identifiers, hygiene, and what a macro that sees only syntax could get wrong.

use std::ops::{Add, Mul};
use std::thread;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{agree, cases, map, sentinel};

cases!(
    a_macro_keeps_its_locals_apart,
    locals_of_one_name_keep_their_own_operators,
    a_coercion_holds_for_one_use_of_a_local,
    a_macros_expression_stays_in_one_piece,
    any_identifier_will_do,
    stds_thread_module_may_be_imported,
    a_cast_gives_its_type_to_a_literal,
    a_wide_cast_gives_its_type_to_a_literal,
    a_closures_result_types_its_literals,
    case_does_not_decide_what_a_local_is,
    items_may_stand_in_a_body,
);

macro_rules! shifted {
    ($name:ident, $ty:ty, $by:literal, |$x:ident| $value:expr) => {
        #[kernel]
        fn $name(x: &mut [$ty]) {
            let $x = x[thread::index()];
            let t = -$by;
            x[thread::index()] = 2 * $value + t;
        }
    };
}

shifted!(clashes_with_a_local, i32, -100, |t| t + 1);
shifted!(clashes_with_a_parameter, i16, 7, |x| x - 1);

async fn a_macro_keeps_its_locals_apart(device: Device) -> Result<()> {
    let (mut x, mut y) = (device.upload(&[5])?, device.upload(&[5])?);
    clashes_with_a_local(&mut x).launch_each()?;
    clashes_with_a_parameter(&mut y).launch_each()?;
    assert_eq!((x.read_async().await?[0], y.read_async().await?[0]), (112, 1));
    Ok(())
}

macro_rules! halves {
    (|$x:ident| $value:expr) => {
        #[device]
        fn halves($x: i32) -> f32 {
            let t = ($x / 2) as f32 + 0.5;
            t / 2.0 + $value as f32
        }
    };
}

halves!(|t| t / 2);

async fn locals_of_one_name_keep_their_own_operators(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[7], device_fn!(halves)).await?, [1.75 + 3.0]);
    Ok(())
}

struct Weight(i32);

#[device]
impl Add<&Weight> for Weight {
    type Output = i32;

    fn add(self, other: &Weight) -> i32 {
        self.0 + other.0
    }
}

#[device]
impl Mul<i32> for &Weight {
    type Output = i32;

    fn mul(self, by: i32) -> i32 {
        self.0 * by
    }
}

#[device]
impl Mul<i32> for &mut Weight {
    type Output = i32;

    fn mul(self, by: i32) -> i32 {
        -self.0 * by
    }
}

/// `+` takes `weight` as a `&Weight`, and `*` as the `&mut Weight` that it is.
#[device]
fn coerced_once(x: i32) -> [i32; 2] {
    let weight = &mut Weight(x);
    [Weight(1) + weight, weight * 2]
}

async fn a_coercion_holds_for_one_use_of_a_local(device: Device) -> Result<()> {
    assert_eq!(coerced_once(5), [6, -10]);
    assert_eq!(map(&device, &[5], device_fn!(coerced_once)).await?, [[6, -10]]);
    Ok(())
}

#[device]
fn echo<const N: i32>() -> i32 {
    N
}

/// Each result would be another if its `$three` or `$minus_three` came apart.
macro_rules! sixes {
    ($three:expr, $minus_three:expr) => {
        #[derive(Clone, Copy, Element)]
        #[repr(C)]
        struct Six([u32; $three * 2]);

        #[device]
        impl Six {
            const LEN: i32 = $three * 2;
        }

        #[device]
        fn sixes() -> [i32; 10] {
            const LOCAL: i32 = $three * 2;
            assert!($three * 2 == 6 && [0u8; $three * 2].len() == 6);
            [
                $three * 2,
                LOCAL,
                const { $three * 2 },
                [0u8; $three * 2].len() as i32,
                size_of::<[u8; $three * 2]>() as i32,
                echo::<{ $three * 2 }>(),
                Six::LEN,
                $minus_three.abs() * 2,
                echo::<$minus_three>() * -2,
                6 * matches!(const { $three * 2 }, 6 if const { $three * 2 } == 6) as i32,
            ]
        }

        #[kernel(workgroup = $three * 2)]
        fn six_sizes(six: &[Six], out: &mut [u32]) {
            let ([size], tile) = (workgroup::size(), workgroup::shared::<[u32; $three * 2]>());
            let sizes = [size, tile.len(), six[0].0.len()];
            out[thread::index()] = sizes[thread::index() % 3] as u32;
        }

        fn six_times() -> kernmill::DeviceFn<fn(i32) -> i32> {
            device_fn!(|x: i32| x * const { $three * 2 })
        }
    };
}

sixes!(1 + 2, -3i32);

async fn a_macros_expression_stays_in_one_piece(device: Device) -> Result<()> {
    assert_eq!(sixes(), [6; 10]);
    assert_eq!(map(&device, &[0], device_fn!(|_: u32| sixes())).await?, [[6; 10]]);
    assert_eq!(map(&device, &[7], six_times()).await?, [42]);
    let mut sizes = sentinel(&device, 6)?;
    six_sizes(&device.upload(&[Six([0; 6])])?, &mut sizes).launch(Grid::workgroups(1))?;
    assert_eq!(sizes.read_async().await?, [6; 6]);
    Ok(())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Größe {
    r#type: u32,
    vec4: u32,
}

#[device]
impl Größe {
    fn r#match(self) -> u32 {
        self.r#type + self.vec4
    }
}

#[device]
fn r#fn(__x: u32) -> u32 {
    __x * 2
}

#[kernel]
fn größe_ändern(var: &[Größe], r#loop: u32, uniform: &mut [u32]) {
    let (tid, reg, 变量, f32) = (thread::index(), r#loop, 1, 2);
    let (__probe0, __km, call) = (10, 20, 30);
    uniform[tid] = var[tid].r#match() + r#fn(reg) + 变量 + f32 + __probe0 + __km + call;
}

#[kernel]
fn r#struct(entry: &mut [u32], call: u32) {
    entry[0] += call;
}

async fn any_identifier_will_do(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 1)?;
    let sizes = device.upload(&[Größe { r#type: 1000, vec4: 2000 }])?;
    assert!(größe_ändern(&sizes, 100, &mut out).source(Target::Ptx)?.is_ascii());
    größe_ändern(&sizes, 100, &mut out).launch_each()?;
    r#struct(&mut out, 1).launch_each()?;
    assert_eq!(out.read_async().await?, [3264]);
    Ok(())
}

async fn stds_thread_module_may_be_imported(device: Device) -> Result<()> {
    let index = u32::from(thread::panicking());
    assert_eq!(
        map(&device, &[10, 20], device_fn!(|x: u32| x + index + thread::index() as u32)).await?,
        [10, 21]
    );
    Ok(())
}

#[allow(clippy::unnecessary_cast, clippy::excessive_precision, unused_braces)]
async fn a_cast_gives_its_type_to_a_literal(device: Device) -> Result<()> {
    agree!(device, [0u32], |zero: u32| {
        [
            4_000_000_000 as u32,
            // By way of `f64` this would round twice, and down.
            (1.000_000_059_604_644_775_390_625_1 as f32).to_bits(),
            !0 as u8 as u32,
            { 3_000_000_000 } as u32,
            {
                let _ = zero;
                3_000_000_001
            } as u32,
            (if zero == 0 { -1 } else { 1 }) as u32,
            (zero as i32 + -2147483648) as u32,
        ]
    });
    Ok(())
}

#[allow(clippy::unnecessary_cast)]
async fn a_wide_cast_gives_its_type_to_a_literal(device: Device) -> Result<()> {
    agree!(device, [1u64], |one: u64| [
        4_000_000_000 as u64 + one,
        (-(5_000_000_000)) as i64 as u64,
        1 << (39 + one)
    ]);
    Ok(())
}

#[device]
fn step() -> impl Fn(f32) -> f32 {
    |a| if a > 0.0 { 0.1 } else { 0.0 }
}

async fn a_closures_result_types_its_literals(device: Device) -> Result<()> {
    let floats: Vec<f32> = map(&device, &[2.0], device_fn!(|a: f32| if a > 0.0 { 0.1 } else { 0.0 })).await?;
    let bytes: Vec<u8> = map(&device, &[true], device_fn!(|a: bool| if a { !1 } else { 0 })).await?;
    assert_eq!((floats[0], bytes[0]), (0.1, 254));
    agree!(device, [2.0f32], |a: f32| step()(a));
    Ok(())
}

#[kernel]
#[allow(non_snake_case)]
fn capitals(A: &[u32], N: usize, C: &mut [u32]) {
    let (K, F) = (N - 1, |X: u32| X + 1);
    for I in 0..N {
        C[I] = F(A[K - I]);
    }
}

async fn case_does_not_decide_what_a_local_is(device: Device) -> Result<()> {
    let mut out = sentinel(&device, 2)?;
    capitals(&device.upload(&[1, 5])?, 2, &mut out).launch(1)?;
    assert_eq!(out.read_async().await?, [6, 2]);
    Ok(())
}

#[device]
fn with_items(x: u32) -> u32 {
    use std::cmp::min;
    const CAP: u32 = 9;
    struct Local(u32);
    #[device]
    fn double(local: Local) -> u32 {
        2 * local.0
    }
    let x = min(x, CAP);
    let x = {
        let x = x + 1;
        double(Local(x))
    } + x;
    x + cfg!(test) as u32
}

async fn items_may_stand_in_a_body(device: Device) -> Result<()> {
    agree!(device, [1, 50], with_items);
    Ok(())
}
