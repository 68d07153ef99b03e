use kernmill::prelude::*;

/// How many steps a point takes to escape.
#[device]
fn escape(c: Complex<f32>, most: u32) -> Option<f32> {
    let mut z = c;
    for step in 0..most {
        if z.norm_sqr() > 256.0 {
            let rest = z.norm_sqr().log2().log2();
            return Some(step as f32 + 4.0 - rest);
        }
        z = z * z + c;
    }
    None
}

#[kernel]
pub fn mandelbrot(
    corner: Complex<f32>,
    pixel: f32,
    most: u32,
    image: &mut [[u8; 4]],
) {
    let [x, y] = thread::position();
    let step = Complex::new(x as f32, -(y as f32));
    let found = escape(corner + step * pixel, most);
    let shade = |phase: f32| match found {
        Some(steps) => {
            let wave = (steps.sqrt() + phase).cos();
            (128.0 - 127.0 * wave) as u8
        }
        None => 0,
    };
    let [r, g, b] = [-1.9, -1.4, -0.7].map(shade);
    image[thread::index()] = [r, g, b, 255];
}
