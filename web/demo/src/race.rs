//! The contenders of the matmul race that are written in Rust.

use kernmill::ops::{Gemm, Matrix};
use kernmill::prelude::*;
use wasm_bindgen::prelude::*;

use crate::Machine;

#[path = "../../../crates/kernmill/examples/tiled_matmul/kernel.rs"]
mod kernel;

/// Two square matrices on a device, and a place for their product.
#[wasm_bindgen]
pub struct Product {
    n: usize,
    sides: [Buffer<f32>; 2],
    product: Buffer<f32>,
    is_tiled: bool,
}

#[wasm_bindgen]
impl Product {
    /// By the 16x16 kernel if it `is_tiled`, or else by the library.
    #[wasm_bindgen(constructor)]
    pub fn new(machine: &Machine, is_tiled: bool, n: usize, a: &[f32], b: &[f32]) -> Result<Self, JsError> {
        let device = &machine.0;
        let (sides, mut product) = ([device.upload(a)?, device.upload(b)?], device.zeros(a.len())?);
        product.fill(f32::NAN)?;
        Ok(Self { n, sides, product, is_tiled })
    }

    /// Multiplies, and waits.
    pub async fn run(&mut self) -> Result<(), JsError> {
        self.launch()?;
        Ok(self.product.device().sync_async().await?)
    }

    /// Multiplies, and reads the product back.
    pub async fn read(&mut self) -> Result<Vec<f32>, JsError> {
        self.launch()?;
        Ok(self.product.read_async().await?)
    }
}

impl Product {
    fn launch(&mut self) -> kernmill::Result<()> {
        let ([a, b], product, shape) = (&self.sides, &mut self.product, [self.n; 2]);
        match self.is_tiled {
            true => kernel::tiled_matmul(self.n, a, b, product).launch(Grid::covering(shape)),
            false => Gemm::new(Matrix::new(a, shape), Matrix::new(b, shape))
                .launch(Matrix::new_mut(product, shape)),
        }
    }
}
