use kernmill::prelude::*;

#[kernel]
fn k(x: &mut [u32]) {
    #[cfg(debug_assertions)]
    let _ = x[1];
    let letter = 'a';
    x[0] = dbg!(letter as u32);
}

fn main() {}
