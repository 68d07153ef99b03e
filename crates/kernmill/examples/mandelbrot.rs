//! `mandelbrot [OUT.png]` draws the Mandelbrot set: a grid of two axes, a loop that each thread
//! leaves in its own time, and a function that runs on the device and on the host.

use kernmill::prelude::*;

const WIDTH: usize = 1920;
const HEIGHT: usize = 1280;
const MOST_STEPS: u32 = 500;

/// How many steps the point takes to escape.
#[device]
fn escape_time(cx: f32, cy: f32) -> u32 {
    let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
    while steps < MOST_STEPS && x * x + y * y < 4.0 {
        (x, y, steps) = (x * x - y * y + cx, 2.0 * x * y + cy, steps + 1);
    }
    steps
}

#[kernel]
fn mandelbrot(pixels: &mut [[u8; 3]]) {
    let ([column, row], [width, height]) = (thread::position(), thread::extent());
    let steps = escape_time(3.0 * column as f32 / width as f32 - 2.1, 2.0 * row as f32 / height as f32 - 1.0);
    let glow = if steps == MOST_STEPS { 0.0 } else { (steps as f32 / 64.0).min(1.0) };
    pixels[thread::index()] = [glow * glow, glow, glow.sqrt()].map(|light| (255.0 * light) as u8);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("mandelbrot.png".into());
    let device = Device::best()?;
    let mut pixels = device.zeros(WIDTH * HEIGHT)?;
    mandelbrot(&mut pixels).compile([WIDTH, HEIGHT])?;
    let time = device.time(|| mandelbrot(&mut pixels).launch([WIDTH, HEIGHT]))?;
    image::save_buffer(
        &path,
        pixels.read()?.as_flattened(),
        WIDTH as u32,
        HEIGHT as u32,
        image::ColorType::Rgb8,
    )?;
    println!("wrote {} in {time:.2?} on {device}", path.display());
    println!("on the host, 0.3 + 0.6i escapes after {} steps", escape_time(0.3, 0.6));
    Ok(())
}
