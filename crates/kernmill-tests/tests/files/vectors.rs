//! Checkpoints of arrays of vectors, which files hold as one more axis of floats.

use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::train::{Adam, load, save};
use kernmill::{ErrorKind, Result};
use kernmill_testkit::fails;

#[derive(Clone, Copy, Debug, Element, PartialEq)]
#[repr(C, align(16))]
struct Rgb {
    r: f32,
    g: f32,
    b: f32,
}

#[derive(Clone, Params)]
struct State {
    colours: Array<Rgb>,
    adam: Adam,
}

impl State {
    fn new(colours: Array<Rgb>) -> Self {
        Self { adam: Adam::new(&colours), colours }
    }

    fn step(&mut self) -> Result<()> {
        let loss = device_fn!(|c: Rgb| c.r * c.r + c.g * c.b);
        let gradient = grad(&self.colours, |colours| colours.map(loss).sum());
        self.adam.step(&mut self.colours, &gradient, 0.25)
    }
}

#[test]
fn a_checkpoint_has_the_components_in_the_order_of_their_fields() -> Result<()> {
    let device = Device::open("cpu")?;
    let folder = tempfile::tempdir()?;
    for name in ["state.safetensors", "state.npz"] {
        let path = folder.path().join(name);
        let colours = [Rgb { r: 10.0, g: 20.0, b: 30.0 }, Rgb { r: 40.0, g: 50.0, b: 60.0 }];
        let mut state = State::new(device.array(&colours, [2]));
        state.step()?;
        save(&state, &path)?;

        // Adam's first step moves each component by the rate, and its mean is a tenth of the gradient.
        let mut archive = Archive::open(&path)?;
        let expected = [
            ("colours", [9.75, 19.75, 29.75, 39.75, 49.75, 59.75]),
            ("adam.mean.0", [2.0, 3.0, 2.0, 8.0, 6.0, 5.0]),
        ];
        for (name, components) in expected {
            let stored = archive.load::<f32>(&device, name)?;
            assert_eq!(stored.shape(), [2, 3]);
            assert!(stored.allclose(device.array(&components, [2, 3]), 1e-6, 0.0)?, "{name}: {stored}");
        }

        let mut loaded = load(&State::new(Array::zeros(&device, [2])), &path)?;
        state.step()?;
        loaded.step()?;
        assert_eq!(loaded.colours.to_vec()?, state.colours.to_vec()?);
    }
    Ok(())
}

#[test]
fn a_file_must_have_as_many_components() -> Result<()> {
    let device = Device::open("cpu")?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("pairs.npz");
    save(&device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]), &path)?;
    assert_eq!(load(&Array::<[f32; 2]>::zeros(&device, [2]), &path)?.to_vec()?, [[1.0, 2.0], [3.0, 4.0]]);
    fails(
        load(&Array::<Rgb>::zeros(&device, [2]), &path),
        ErrorKind::InvalidArgument,
        &["[2, 2]", "must be [2, 3]"],
    );
    Ok(())
}

#[test]
fn complex_numbers_are_stored_as_such() -> Result<()> {
    let device = Device::open("cpu")?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("complex.npz");
    save(&device.array(&[Complex::new(1.0f32, 2.0)], [1]), &path)?;
    assert_eq!(
        Archive::open(&path)?.load::<Complex<f32>>(&device, "arr_0")?.to_vec()?,
        [Complex::new(1.0, 2.0)]
    );
    Ok(())
}
