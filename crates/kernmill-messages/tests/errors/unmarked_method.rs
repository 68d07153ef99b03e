use kernmill::prelude::*;

struct Ray(f32);

impl Ray {
    fn reach(&self) -> f32 {
        self.0
    }
}

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = Ray(x[1]).reach();
}

fn main() {}
