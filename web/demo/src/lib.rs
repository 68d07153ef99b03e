//! What the page's workers call.

#[rustfmt::skip] // The page shows it, in a narrow column.
mod mandelbrot;
mod race;

use kernmill::prelude::*;
use wasm_bindgen::prelude::*;

/// A device that is open.
#[wasm_bindgen]
pub struct Machine(Device);

#[wasm_bindgen]
impl Machine {
    /// `wgpu` or `cpu`, afresh.
    pub async fn open(name: &str) -> Result<Self, JsError> {
        Ok(Self(Device::open_async(name).await?))
    }

    pub fn description(&self) -> String {
        self.0.description().into()
    }

    #[wasm_bindgen(js_name = isSoftware)]
    pub fn is_software(&self) -> bool {
        self.0.is_emulated()
    }

    /// The side of the largest matrix that fits in a buffer.
    pub fn largest(&self) -> u32 {
        (self.0.limits().buffer_bytes() / 4).isqrt() as u32
    }

    /// RGBA pixels, each `pixel` wide, from the top left corner at `re + im i`.
    pub async fn mandelbrot(
        &self,
        re: f32,
        im: f32,
        pixel: f32,
        most: u32,
        width: u16,
        height: u16,
    ) -> Result<Vec<u8>, JsError> {
        let size = [width, height].map(usize::from);
        let mut image = self.0.zeros(size[0] * size[1])?;
        mandelbrot::mandelbrot(Complex::new(re, im), pixel, most, &mut image).launch(size)?;
        Ok(image.read_async().await?.into_flattened())
    }

    /// The Mandelbrot kernel in Rust, and in WGSL.
    pub fn sources(&self) -> Result<Vec<String>, JsError> {
        let wgsl =
            mandelbrot::mandelbrot(Complex::ZERO, 0.0, 0, &mut self.0.zeros(1)?).source(Target::Wgsl)?;
        Ok(vec![include_str!("mandelbrot.rs").into(), wgsl])
    }
}
