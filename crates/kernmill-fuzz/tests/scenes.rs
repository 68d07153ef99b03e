//! Runs the scenes that `tests/calls` wrote. Only that test builds this one.

use kernmill::ErrorKind;
use kernmill::prelude::*;

#[allow(warnings, reason = "random code")]
mod generated {
    include!(concat!(env!("CARGO_TARGET_TMPDIR"), "/generated_scenes.rs"));
}

struct Scene {
    seed: u64,
    source: &'static str,
    host: fn(u32) -> u32,
    device: fn() -> kernmill::DeviceFn<fn(u32) -> u32>,
}

#[kernel]
fn apply(x: &mut [u32], case: impl Fn(u32) -> u32) {
    x[0] = case(x[0]);
}

/// The choice of function is made before any back end is, so one device is enough.
fn main() -> kernmill::Result<()> {
    let device = Device::open("cpu")?;
    let mut refused = 0;
    let mut wrong = 0;
    for Scene { seed, source, host, device: case } in generated::SCENES {
        let mut x = device.upload(&[7])?;
        match apply(&mut x, case()).launch(1).and_then(|()| x.read()) {
            Ok(result) if result[0] == host(7) => {}
            Err(error) if error.kind() == ErrorKind::Compile => refused += 1,
            other => {
                eprintln!(
                    "MISMATCH, seed {seed}: the host gives {} and the device {other:?}\n{source}",
                    host(7)
                );
                wrong += 1;
            }
        }
    }
    println!("{} agree, and {refused} are refused at launch", generated::SCENES.len() - refused - wrong);
    assert_eq!(wrong, 0);
    Ok(())
}
