use kernmill::prelude::*;
use wasm_bindgen::prelude::*;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

#[wasm_bindgen]
pub async fn run() -> Result<String, JsError> {
    let device = Device::best_async().await?;
    let x = device.upload(&[1.0f32, 2.0, 3.0])?;
    let mut y = device.zeros::<f32>(3)?;
    saxpy(2.0, &x, &mut y).launch_each()?;
    Ok(format!("{:?} on {device}", y.read_async().await?))
}
