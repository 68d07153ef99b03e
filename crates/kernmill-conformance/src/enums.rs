//! Enums with fields, `Result` and `?`.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{agree, cases, fails, has, map, marked};

cases!(
    variants_are_made_and_matched,
    imports_may_rename_variants,
    generic_enums_hold_anything,
    an_enum_changes_in_a_loop_and_through_references,
    derives_and_methods_work,
    results_propagate_and_convert,
    results_have_their_methods,
    a_failed_unwrap_names_its_line,
    enums_are_arguments_and_constants,
    buffers_have_the_hosts_layout,
    wide_fields_have_the_hosts_layout if has(Feature::Int64),
    enums_are_shared_and_mapped,
    a_reduction_pads_with_another_variant,
    what_cannot_be_told_is_refused,
);

const INPUTS: [u32; 9] = [0, 1, 2, 3, 4, 5, 17, 1000, u32::MAX];

#[device]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Shape {
    #[default]
    Point,
    Circle(f32),
    Square(f32),
    Rect {
        width: f32,
        height: f32,
    },
    Hidden,
}

#[device]
impl Shape {
    fn from_code(code: u32) -> Self {
        let size = (code % 100) as f32;
        match code % 5 {
            0 => Self::Point,
            1 => Self::Circle(size),
            2 => Shape::Square(size + 0.5),
            3 => Shape::Rect { height: 2.0, width: size },
            _ => Self::Hidden,
        }
    }

    fn area(&self) -> f32 {
        match *self {
            Self::Point | Self::Hidden => 0.0,
            Self::Circle(radius) if radius > 10.0 => -1.0,
            Self::Circle(radius) => 3.0 * radius * radius,
            Self::Square(side) => side * side,
            Self::Rect { width, height: tall } => width * tall - tall,
        }
    }

    fn grow(&mut self, by: f32) {
        match self {
            Self::Circle(size) | Self::Square(size) | Self::Rect { width: size, .. } => *size += by,
            Self::Point => *self = Self::Circle(by),
            Self::Hidden => {}
        }
    }
}

async fn variants_are_made_and_matched(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| Shape::from_code(x).area());
    agree!(device, INPUTS, |x: u32| {
        let Shape::Rect { width, .. } = Shape::from_code(x) else { return -1.0 };
        width
    });
    agree!(device, INPUTS, |x: u32| match (Shape::from_code(x), &Some(Shape::from_code(x / 2))) {
        (Shape::Circle(a), Some(Shape::Point)) => a,
        (Shape::Square(a), Some(Shape::Circle(b))) => a - b,
        (_, Some(other @ Shape::Square(..))) => other.area(),
        _ => 7.0,
    });
    Ok(())
}

mod swapped {
    use kernmill::prelude::*;

    use super::Shape;
    use super::Shape::{Circle as Square, Hidden as Point, Rect as Box, Square as Circle};

    #[device]
    pub fn describe(x: u32) -> f32 {
        let shape = if x == 4 { Circle(9.0) } else { Shape::from_code(x) };
        match (x, &[shape]) {
            (0..=2, [Circle(size)]) => *size,
            (_, [Square(size) | Circle(size)]) => -*size,
            (_, [Box { width, .. }]) => *width * 100.0,
            (_, [Point]) => 0.25,
            _ => 0.5,
        }
    }
}

async fn imports_may_rename_variants(device: Device) -> Result<()> {
    agree!(device, [0, 1, 2, 3, 4, 9, 17, 21], swapped::describe);
    Ok(())
}

#[device]
enum Either<A, B> {
    Neither,
    Left(A),
    Right(B),
}

struct Plain {
    low: u8,
    rest: [u32; 2],
}

#[device]
fn weigh<A, B>(either: Either<A, B>, left: impl Fn(A) -> u32, right: impl Fn(B) -> u32) -> u32 {
    use Either::{Left, Right};
    match either {
        Either::Neither => 99,
        Left(value) => left(value),
        Right(value) => right(value),
    }
}

async fn generic_enums_hold_anything(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| {
        let table = [x, 5, 6];
        let either = match x % 3 {
            0 => Either::Neither,
            1 => Either::Left(Plain { low: x as u8, rest: [x / 2, 3] }),
            _ => Either::Right(&table[x as usize % 2..]),
        };
        weigh(
            either,
            |plain| plain.low as u32 ^ plain.rest[x as usize % 2],
            |slice| slice[0] ^ slice.len() as u32,
        )
    });
    Ok(())
}

#[device]
enum State {
    Start,
    Counting(u32),
    Done { total: u32, steps: u8 },
}

async fn an_enum_changes_in_a_loop_and_through_references(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| {
        let mut state = State::Start;
        for step in 0..x % 7 {
            state = match state {
                State::Done { total, steps } => State::Done { total: total ^ step, steps },
                State::Counting(total) if total > 2 => State::Done { total, steps: step as u8 },
                State::Counting(total) => State::Counting(total + step),
                State::Start => State::Counting(x % 2),
            };
        }
        if let State::Done { total, steps } = state { total * 10 + steps as u32 } else { 1 }
    });
    agree!(device, INPUTS, |x: u32| {
        let mut shapes = [Shape::Point, Shape::from_code(x), Shape::Hidden];
        shapes[x as usize % 3].grow(1.5);
        shapes[x as usize % 2].grow(0.25);
        shapes.iter().map(|shape| shape.area()).sum::<f32>()
    });
    Ok(())
}

async fn derives_and_methods_work(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| [
        Shape::from_code(x) == Shape::from_code(x % 5),
        Shape::from_code(x) != Shape::default(),
        Shape::Circle(f32::NAN) == Shape::Circle(f32::NAN),
        Shape::Circle(1.0) == Shape::Square(1.0),
    ]);
    Ok(())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Problem {
    Odd(u32),
    Large,
    Code(u8),
}

#[device]
impl From<u8> for Problem {
    fn from(code: u8) -> Self {
        Self::Code(code + 1)
    }
}

#[device]
fn halve(x: u32) -> Result<u32, Problem> {
    if x % 2 == 1 { Err(Problem::Odd(x)) } else { Ok(x / 2) }
}

#[device]
fn nonzero(x: u32) -> Result<(), u8> {
    if x == 0 { Err(7) } else { Ok(()) }
}

#[device]
fn quarter(x: u32) -> Result<u32, Problem> {
    nonzero(x)?;
    let half = halve(x)?;
    halve((half < 100).then_some(half).ok_or(Problem::Large)?)
}

async fn results_propagate_and_convert(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| match quarter(x) {
        Ok(value) => value,
        Err(Problem::Odd(value)) => value ^ 64,
        Err(Problem::Large) => 200,
        Err(Problem::Code(code)) => 300 + code as u32,
    });
    agree!(device, INPUTS, |x: u32| {
        let (Ok(at) | Err(at)) = if x > 3 { Ok(x) } else { Err(x + 10) };
        at
    });
    Ok(())
}

async fn results_have_their_methods(device: Device) -> Result<()> {
    agree!(device, INPUTS, |x: u32| {
        let plain = halve(x).map_err(|_| x % 4);
        let mut own = plain;
        if let Ok(value) = own.as_mut() {
            *value += 1;
        }
        [
            plain.is_ok() as u32 + 2 * plain.is_err_and(|code| code == 1) as u32,
            plain.map(|half| half + 3).unwrap_or_default(),
            halve(x).and_then(self::halve).ok().unwrap_or(55),
            plain.or_else(|code| if code == 3 { Ok(8) } else { Err(code) }).unwrap_or_else(|code| code + 20),
            plain.err().map_or(9, |code| code),
            own.as_ref().copied().map_or_else(|code| *code, |value| value ^ 1),
            (plain == Ok(2)) as u32 + 2 * (plain < Ok(2)) as u32 + 4 * (plain >= Err(3)) as u32,
        ]
    });
    Ok(())
}

async fn a_failed_unwrap_names_its_line(device: Device) -> Result<()> {
    let unwrap = device_fn!(|x: u32| halve(x).unwrap()); // here: unwrap
    let line = marked(file!(), include_str!("enums.rs"), "unwrap");
    fails(map(&device, &[2, 3], unwrap).await, ErrorKind::Fault, &["on an `Err` value", &line]);
    let shown = device_fn!(|x: u32| {
        assert!(x == 0, "{:?} and {:?}", Shape::from_code(x), halve(x));
        x
    });
    let message = "Rect { width: 3.0, height: 2.0 } and Err(Odd(3))";
    fails(map(&device, &[3], shown).await, ErrorKind::Fault, &[message]);
    Ok(())
}

const UNIT: Shape = Shape::Square(1.0);
const GALLERY: [Shape; 3] = [Shape::Hidden, Shape::Rect { width: 3.0, height: 4.0 }, Shape::Circle(2.0)];

#[kernel]
fn measure(shape: Shape, #[constant] fixed: Shape, outcome: Result<u8, Problem>, out: &mut [f32]) {
    let i = thread::index();
    let code = if let Err(Problem::Odd(code)) = outcome { code as f32 } else { 0.0 };
    out[i] = shape.area() + 10.0 * fixed.area() + 100.0 * GALLERY[i].area() + UNIT.area() + code;
}

async fn enums_are_arguments_and_constants(device: Device) -> Result<()> {
    let mut out = device.zeros(3)?;
    measure(Shape::Rect { width: 2.0, height: 5.0 }, Shape::Circle(1.0), Ok(4), &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [36.0, 836.0, 1236.0]);
    measure(Shape::Point, Shape::Square(1.0), Err(Problem::Odd(5)), &mut out).launch_each()?;
    assert_eq!(out.read_async().await?, [16.0, 816.0, 1216.0]);
    Ok(())
}

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Colour {
    level: u8,
    weight: f32,
}

/// Declares an enum with the given attributes, and `$next`, which turns each variant into another.
macro_rules! material {
    ($(#[$attribute:meta])* $name:ident, $next:ident) => {
        $(#[$attribute])*
        enum $name {
            Black,
            Matte { shiny: bool, colour: Colour },
            Glass(i8, i16, [u8; 3]),
            Metal(f32),
        }

        #[device]
        fn $next(material: $name) -> $name {
            match material {
                $name::Black => $name::Glass(-1, -300, [1, 2, 3]),
                $name::Matte { shiny: true, colour } => $name::Metal(colour.weight + colour.level as f32),
                $name::Matte { .. } => $name::Black,
                $name::Glass(a, b, [_, c, _]) => {
                    $name::Matte { shiny: a < 0, colour: Colour { level: c, weight: b as f32 } }
                }
                $name::Metal(x) => $name::Glass(x as i8, 2, [7; 3]),
            }
        }
    };
    ($name:ident) => {
        [
            $name::Black,
            $name::Matte { shiny: true, colour: Colour { level: 200, weight: 0.5 } },
            $name::Matte { shiny: false, colour: Colour { level: 1, weight: -2.0 } },
            $name::Glass(-5, -1000, [9, 8, 7]),
            $name::Metal(-3.0),
        ]
    };
}

material!(
    #[device]
    #[derive(Clone, Copy, Debug, Element)]
    #[repr(C)]
    AsInC,
    next_as_in_c
);
material!(
    #[derive(Clone, Copy, Debug, Element)]
    #[device]
    #[repr(u8)]
    Packed,
    next_packed
);
material!(
    #[derive(Clone, Copy, Debug, Element)]
    #[repr(C, i16)]
    Both,
    next_both
);

async fn buffers_have_the_hosts_layout(device: Device) -> Result<()> {
    agree!(device, material!(AsInC), next_as_in_c);
    agree!(device, material!(Packed), next_packed);
    agree!(device, material!(Both), next_both);
    assert!(matches!(device.zeros::<Packed>(1)?.read_async().await?[..], [Packed::Black]));
    Ok(())
}

#[derive(Clone, Copy, Debug, Element)]
#[repr(i8)]
enum Nested<T> {
    Long(u64) = -2,
    Inner(Packed, T) = 0,
    End = 100,
}

async fn wide_fields_have_the_hosts_layout(device: Device) -> Result<()> {
    let inputs = [Nested::Long(3 << 40), Nested::Inner(Packed::Metal(2.0), 5u16), Nested::End];
    agree!(device, inputs, |nested: Nested<u16>| match nested {
        Nested::Long(long) => Nested::Inner(Packed::Glass(1, 2, [3; 3]), (long >> 40) as u16),
        Nested::Inner(Packed::Metal(x), n) => Nested::Long((x as u64) << 35 | n as u64),
        _ => Nested::End,
    });
    Ok(())
}

#[kernel(workgroup = 5)]
fn rotate(materials: &mut [AsInC]) {
    let tile = workgroup::shared::<[AsInC; 5]>();
    let t = workgroup::thread_index();
    tile[t] = materials[t];
    workgroup::barrier();
    materials[t] = tile[(t + 1) % 5];
    if let AsInC::Metal(x) = &mut materials[t] {
        *x *= 2.0;
    }
}

async fn enums_are_shared_and_mapped(device: Device) -> Result<()> {
    let mut expected = material!(AsInC);
    let mut materials = device.upload(&expected)?;
    rotate(&mut materials).launch(Grid::workgroups(1))?;
    expected[4] = AsInC::Metal(-6.0);
    expected.rotate_left(1);
    assert_eq!(format!("{:?}", materials.read_async().await?), format!("{expected:?}"));

    let array = device.array(&expected, [5]);
    let next = array.flip(0).map(device_fn!(next_as_in_c)).to_vec_async().await?;
    assert_eq!(format!("{next:?}"), format!("{:?}", Vec::from_iter(expected.map(next_as_in_c).iter().rev())));

    let metal = device_fn!(|x: f32| AsInC::Metal(x));
    let shine = device_fn!(|material: AsInC| if let AsInC::Metal(x) = material { x } else { 0.0 });
    let gradient = grad(&device.array(&[1.0f32], [1]), |x| x.map(metal).map(shine).sum());
    let line = concat!("--> ", file!());
    fails(
        gradient.to_vec_async().await,
        ErrorKind::Compile,
        &["no gradient through an array of enums", line],
    );
    Ok(())
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
enum Greatest {
    Mistaken,
    OfNothing(u32),
    Is(f32),
}

#[device]
fn greater(a: Greatest, b: Greatest) -> Greatest {
    match (a, b) {
        (Greatest::OfNothing(7), other) | (other, Greatest::OfNothing(7)) => other,
        (Greatest::Is(a), Greatest::Is(b)) => Greatest::Is(a.max(b)),
        _ => Greatest::Mistaken,
    }
}

async fn a_reduction_pads_with_another_variant(device: Device) -> Result<()> {
    let values = Vec::from_iter((0..1001).map(|k| (k * 37 % 1001) as f32));
    let each = device.array(&values, [1001]).map(device_fn!(|x: f32| Greatest::Is(x)));
    let greatest = each.reduce(Greatest::OfNothing(7), device_fn!(greater));
    assert_eq!(greatest.to_vec_async().await?, [Greatest::Is(1000.0)]);
    Ok(())
}

struct Unconverted;

impl From<Problem> for Unconverted {
    fn from(_: Problem) -> Self {
        Self
    }
}

async fn what_cannot_be_told_is_refused(device: Device) -> Result<()> {
    use Shape::Rect;
    refused!(device, "`Shape::Rect`", |x| matches!(Shape::from_code(x), Rect { .. }) as u32);
    refused!(device, "`impl From`", |x| (|| Ok::<u32, Unconverted>(halve(x)? + 1))().unwrap_or(0));
    Ok(())
}
