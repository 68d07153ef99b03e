//! `assert!`, `panic!` and their kin, with the values that they show.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, map, marked, unchecked};

cases!(each_panic_shows_its_values_and_line, debug_assertions_run_only_when_checking);

#[derive(Clone, Copy, Debug, Element)]
#[repr(C)]
struct Cell {
    row: u8,
    heat: f32,
}

#[device]
fn fail_by(way: u32) -> u32 {
    let (negative, cell) = (-(way as i16), Cell { row: way as u8, heat: way as f32 / 4.0 });
    let nothing = way.checked_sub(100);
    assert!(way != 1); // here: 1
    assert!(way != 2, "got {negative} and {:.2}, {{{}}}", cell.heat, way > 0); // here: 2
    assert_eq!([way == 3, true], [false, true]); // here: 3
    assert_ne!(way, 4, "way {way:#x}"); // here: 4
    match way {
        5 => panic!("{cell:?} at {0:?}", (way as usize, nothing)), // here: 5
        6 => nothing.unwrap(),                                     // here: 6
        7 => nothing.expect("a hundred or more"),                  // here: 7
        8 => unreachable!(),                                       // here: 8
        9 => todo!("{way:>width$}", width = 3),                    // here: 9
        10 => way.clamp(way, 2),                                   // here: 10
        11 => (way - 11).ilog2(),                                  // here: 11
        12 => (0..5).step_by(way as usize - 12).sum(),             // here: 12
        _ => way,
    }
}

async fn each_panic_shows_its_values_and_line(device: Device) -> Result<()> {
    assert_eq!(map(&device, &[0, 20], device_fn!(fail_by)).await?, [0, 20]);
    let messages = [
        "assertion failed: way != 1",
        "got -2 and 0.50, {true}",
        "assertion `left == right` failed (left: [true, true], right: [false, true])",
        "assertion `left != right` failed: way 0x4 (left: 4, right: 4)",
        "Cell { row: 5, heat: 1.25 } at (5, None)",
        "called `Option::unwrap()` on a `None` value",
        "a hundred or more",
        "entered unreachable code",
        "not yet implemented:   9",
        "min is 10 and max is 2",
        "logarithm must be positive",
        "the step of `step_by` is zero",
    ];
    for (way, message) in (1..).zip(messages) {
        let line = marked(file!(), include_str!("panics.rs"), &way.to_string());
        fails(map(&device, &[0, way], device_fn!(fail_by)).await, ErrorKind::Fault, &[message, &line]);
    }
    Ok(())
}

async fn debug_assertions_run_only_when_checking(device: Device) -> Result<()> {
    let small = device_fn!(|x: u32| {
        debug_assert!(x < 5, "{x} is large");
        x
    });
    let result = map(&device, &[7], small).await;
    if unchecked(&device) {
        assert_eq!(result?, [7]);
    } else {
        fails(result, ErrorKind::Fault, &["7 is large"]);
    }
    Ok(())
}
