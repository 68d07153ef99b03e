use kernmill::prelude::*;

fn blend(a: f32, b: f32) -> f32 {
    a + b
}

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = blend(x[1], x[2]);
}

fn main() {}
