use kernmill::prelude::*;

struct Ray(f32);

impl Ray {
    #[device]
    fn reach(&self) -> f32 {
        self.0
    }
}

fn main() {}
