use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = *Box::new(1.0);
}

#[kernel]
fn collects(x: &mut [f32]) {
    let copy: Vec<f32> = x.iter().copied().collect();
    x[0] = copy[0];
}

fn main() {}
