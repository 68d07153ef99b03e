use kernmill::prelude::*;

#[derive(Default)]
struct Ray(f32);

#[kernel]
fn k(x: &mut [f32]) {
    let ray: Ray = Default::default();
    x[0] = ray.0;
}

fn main() {}
