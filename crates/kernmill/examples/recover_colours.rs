//! `recover_colours [WIDTH [OUT.png]]` finds the colours of a scene from its picture, by the gradient of the path tracer.
//!
//! The picture that it writes has the first guess, the result and the target, from top to bottom.

#[path = "path_tracer/tracer.rs"]
mod tracer;

use glam::Vec3;
use kernmill::prelude::*;
use kernmill::train::Adam;
use tracer::{Camera, Material, Sphere, camera, scene, shade, to_bytes};

const STEPS: usize = 100;

/// Glass has no colour.
#[device]
fn colour_of(material: &mut Material) -> Option<&mut Vec3> {
    match material {
        Material::Matte { colour } | Material::Metal { colour, .. } => Some(colour),
        Material::Glass { .. } | Material::Lamp(_) => None,
    }
}

#[kernel]
fn paint(colours: &[Vec3], spheres: &mut [Sphere]) {
    let i = thread::index();
    if let Some(colour) = colour_of(&mut spheres[i].material) {
        *colour = colours[i];
    }
}

#[kernel]
fn render(spheres: &[Sphere], camera: Camera, picture: &mut [Vec3]) {
    let pixel = thread::index();
    picture[pixel] = shade(spheres, camera, pixel as u32);
}

/// Two launches and a buffer between them, with no backward function.
fn picture(colours: &Array<Vec3>, camera: Camera) -> Array<Vec3> {
    Array::custom("picture", colours, [camera.pixels.element_product() as usize], move |colours, picture| {
        let mut spheres = colours.device().upload(&scene())?;
        paint(colours, &mut spheres).launch_each()?;
        render(&spheres, camera, picture).launch_each()
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let width: u32 = std::env::args().nth(1).map_or(Ok(240), |text| text.parse())?;
    let path = std::env::args_os().nth(2).unwrap_or("recover_colours.png".into());
    let camera = camera(width);
    let device = Device::best()?;

    let grey = Vec3::splat(0.3);
    let truth = Vec::from_iter(
        scene().iter_mut().map(|sphere| colour_of(&mut sphere.material).map_or(grey, |colour| *colour)),
    );
    let target = picture(&device.array(&truth, [truth.len()]), camera);
    let mut colours = device.array(&vec![grey; truth.len()], [truth.len()]);
    let first_guess = picture(&colours, camera);

    let mut adam = Adam::new(&colours);
    for step in 0..STEPS {
        let gradient = grad(&colours, |colours| {
            let miss = device_fn!(|drawn: Vec3, wanted: Vec3| drawn.distance_squared(wanted));
            kernmill::array::map((&picture(colours, camera), &target), miss).mean()
        });
        adam.step(&mut colours, &gradient, 0.05 * (1.0 - step as f32 / STEPS as f32))?;
    }

    let pictures = [first_guess, picture(&colours, camera), target]
        .map(|picture| picture.map(device_fn!(to_bytes)).to_vec());
    let bytes = pictures.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    image::save_buffer(
        &path,
        bytes.as_flattened(),
        camera.pixels.x,
        3 * camera.pixels.y,
        image::ColorType::Rgb8,
    )?;

    let errors =
        colours.to_vec()?.into_iter().zip(truth).map(|(found, truth)| (found - truth).abs().max_element());
    let error = errors.fold(0.0, |worst, error| if error < worst { worst } else { error });
    println!("wrote {} on {device}, and no colour is off by more than {error:.4}", path.display());
    if error < 0.02 { Ok(()) } else { Err("the colours were not found".into()) }
}
