//! The library has twins of these names, but here the host's are another trait's.
use kernmill::{Float, kernel};

trait Extras: Sized {
    fn to_bits(self) -> u32 {
        1
    }

    fn cast<T: Default>(self) -> T {
        T::default()
    }
}

impl<T: Float> Extras for T {}

#[kernel]
fn calls<T: Float>(x: &[T], out: &mut [u32]) {
    let _ = x[0].to_bits();
    out[0] = 1.0f32.cast();
}

fn main() {}
