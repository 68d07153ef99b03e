use kernmill::prelude::*;

fn double(a: f32) -> f32 {
    2.0 * a
}

pub fn make() -> kernmill::DeviceFn<fn(f32) -> f32> {
    device_fn!(double)
}

fn main() {}
