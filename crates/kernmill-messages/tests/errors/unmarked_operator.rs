use kernmill::prelude::*;

struct Ray(f32);

impl std::ops::Add for Ray {
    type Output = f32;

    fn add(self, other: Ray) -> f32 {
        self.0 + other.0
    }
}

#[kernel]
fn k(x: &mut [f32]) {
    x[0] = Ray(x[1]) + Ray(x[2]);
}

fn main() {}
