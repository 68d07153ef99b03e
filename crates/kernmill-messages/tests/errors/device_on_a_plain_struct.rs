use kernmill::prelude::*;

#[device]
struct Ray(f32);

fn main() {}
