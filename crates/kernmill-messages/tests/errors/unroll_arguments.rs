use kernmill::prelude::*;

#[kernel]
fn clear(x: &mut [u32]) {
    #[unroll(always)]
    for k in 0..4 {
        x[k] = 0;
    }
    #[unroll(0)]
    for k in 0..4 {
        x[k] = 0;
    }
}

fn main() {}
