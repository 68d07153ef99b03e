use kernmill::prelude::*;

#[kernel]
fn copy(from: &[f32], to: &mut [f32]) {
    to[0] = from[0];
}

pub fn call(mut x: Buffer<f32>) -> kernmill::Result<()> {
    copy(&x, &mut x).launch(1)
}

fn main() {}
