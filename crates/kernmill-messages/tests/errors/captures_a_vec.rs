use kernmill::prelude::*;

pub fn make(table: Vec<f32>) -> kernmill::DeviceFn<fn(u32) -> f32> {
    device_fn!(|k: u32| table[k as usize])
}

fn main() {}
