use kernmill::prelude::*;

fn main() {
    let rate = 0.1f32;
    let _step = compile(|x: Array<f32>| x * rate);
}
