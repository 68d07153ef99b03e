use kernmill::prelude::*;

#[device]
fn halve(a: f32) -> f32 {
    a / 2.0
}

#[kernel]
fn k(n: u32, x: &mut [f32]) {
    x[0] = halve(n);
}

fn main() {}
