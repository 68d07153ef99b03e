use kernmill::prelude::*;

struct Ring([u32; 2]);

impl std::ops::Index<usize> for Ring {
    type Output = u32;

    fn index(&self, k: usize) -> &u32 {
        &self.0[k % 2]
    }
}

#[device]
fn fourth(ring: Ring) -> u32 {
    ring[3]
}

fn main() {}
