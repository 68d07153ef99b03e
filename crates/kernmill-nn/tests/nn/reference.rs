//! Comparing with what `pytorch.py` has had PyTorch write.

use kernmill::Result;
use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill_nn::Real;

/// Every float holds these exactly.
pub fn pattern(len: usize, number: usize) -> Vec<f64> {
    (0..len)
        .map(|place| (((7 * place * place + (31 + 13 * number) * place + number) % 61) as f64 - 30.0) / 16.0)
        .collect()
}

pub fn patterned<T: Real>(device: &Device, shape: &[usize], number: usize) -> Array<T> {
    let elements = pattern(shape.iter().product(), number);
    device.array(&Vec::from_iter(elements.into_iter().map(Number::cast::<T>)), shape)
}

/// Asserts that each element is within a few of `T`'s steps at the size of the largest.
pub fn assert_near<T: Real>(what: &str, actual: &Array<T>, expected: &[f64]) -> Result<()> {
    let steps = if size_of::<T>() == 2 { 3.0 } else { 40.0 };
    let largest = expected.iter().fold(0.0, |largest, x| f64::max(largest, x.abs()));
    let tolerance = steps * largest * f64::max(T::EPSILON.cast(), f32::EPSILON.into());
    let actual = actual.to_vec()?;
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (place, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual.cast::<f64>() - expected).abs() <= tolerance,
            "{what} in {}: element {place} is {actual}, and not {expected}",
            std::any::type_name::<T>()
        );
    }
    Ok(())
}

pub struct PyTorch {
    device: Device,
    archive: Archive,
}

impl PyTorch {
    pub fn on(device: &Device) -> Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, include_bytes!("pytorch.safetensors"))?;
        Ok(Self { device: device.clone(), archive: Archive::open(&file)? })
    }

    pub fn values(&mut self, name: &str) -> Result<Vec<f64>> {
        Ok(self.archive.load::<f32>(&self.device, name)?.to_vec()?.into_iter().map(f64::from).collect())
    }

    /// Asserts that `function` gives the result and the gradients of PyTorch's case of this name.
    pub fn agrees<T: Real>(
        &mut self,
        name: &str,
        shapes: &[&[usize]],
        function: &dyn Fn(&[Array<T>]) -> Array<T>,
    ) -> Result<()> {
        let inputs = Vec::from_iter(
            shapes.iter().enumerate().map(|(number, shape)| patterned(&self.device, shape, number)),
        );
        let alone = function(&inputs);
        alone.check()?;
        let (result, gradients) =
            vjp(&inputs, &patterned(&self.device, alone.shape(), 9), |inputs| function(inputs));
        eval((&result, &gradients))?;
        let results = [("result".to_string(), alone), ("result".to_string(), result)];
        for (label, actual) in
            results.into_iter().chain((0..).map(|number| number.to_string()).zip(gradients))
        {
            let name = format!("{name}.{label}");
            let expected = self.archive.load::<f32>(&self.device, &name)?;
            assert_eq!(actual.shape(), expected.shape(), "{name}");
            assert_near(&name, &actual, &Vec::from_iter(expected.to_vec()?.into_iter().map(f64::from)))?;
        }
        Ok(())
    }
}
