use kernmill::prelude::*;

#[kernel]
fn k(scale: f32, x: &mut [f32]) {
    x[0] *= scael;
}

fn main() {}
