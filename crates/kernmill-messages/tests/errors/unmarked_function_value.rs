use kernmill::prelude::*;

fn double(a: f32) -> f32 {
    2.0 * a
}

#[kernel]
fn k(x: &mut [[f32; 2]]) {
    x[0] = x[1].map(double);
}

fn main() {}
