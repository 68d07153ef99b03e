//! `path_tracer [WIDTH [OUT.png]]` renders a few spheres, with glam's vectors and an enum of materials. One function
//! shades a pixel on the device and on the host, and the two pictures are compared.

mod tracer;

use kernmill::prelude::*;
use tracer::{Camera, Sphere, camera, scene, shade, to_bytes};

#[kernel]
fn render(spheres: &[Sphere], camera: Camera, picture: &mut [[u8; 3]]) {
    let pixel = thread::index();
    picture[pixel] = to_bytes(shade(spheres, camera, pixel as u32));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let width: u32 = std::env::args().nth(1).map_or(Ok(480), |text| text.parse())?;
    let path = std::env::args_os().nth(2).unwrap_or("path_tracer.png".into());
    let camera = camera(width);
    let pixels = camera.pixels;
    let spheres = scene();

    let device = Device::best()?;
    let mut picture = device.zeros(pixels.element_product() as usize)?;
    render(&device.upload(&spheres)?, camera, &mut picture).launch_each()?;
    let picture = picture.read()?;
    image::save_buffer(&path, picture.as_flattened(), pixels.x, pixels.y, image::ColorType::Rgb8)?;
    println!("wrote {} on {device}", path.display());

    // A device's `sin` may differ from the host's in its last bit, which now and then sends a ray another way.
    let agrees = |(pixel, colour): &(u32, [u8; 3])| {
        to_bytes(shade(&spheres, camera, *pixel)).iter().zip(colour).all(|(a, b)| a.abs_diff(*b) <= 1)
    };
    let checked = Vec::from_iter((0..).zip(picture).step_by(7));
    let agreeing = checked.iter().filter(|pixel| agrees(pixel)).count();
    println!("the host agrees on {agreeing} of the {} pixels that it checked", checked.len());
    if 100 * agreeing < 99 * checked.len() {
        return Err("the device and the host drew different pictures".into());
    }
    Ok(())
}
