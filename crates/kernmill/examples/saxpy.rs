//! The smallest program: `y += a * x` on the best device there is.

use kernmill::prelude::*;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

fn main() -> kernmill::Result<()> {
    let device = Device::best()?;
    let x = device.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = device.zeros::<f32>(3)?;
    saxpy(2.0, &x, &mut y).launch_each()?;
    assert_eq!(y.read()?, [2.0, 4.0, 6.0]);
    println!("{:?} on {device}", y.read()?);
    Ok(())
}
