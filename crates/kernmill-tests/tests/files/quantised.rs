//! Floats of 8 and 4 bits, against what `minifloats.py` has written, and the scales that go with them.

use kernmill::ErrorKind::InvalidArgument;
use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::{Result, train};
use kernmill_testkit::fails;

use crate::tensors;

/// 1 and 2 in `F8_E4M3`.
const ONE_AND_TWO: &[u8] = &[0x38, 0x40];

/// As `Debug` prints them, which tells the zeros apart and makes NaNs alike.
fn printed<T: Float>(array: Array<T>) -> Result<String> {
    let values = Vec::from_iter(array.to_vec()?.into_iter().map(|x| x.cast::<f32>()));
    Ok(format!("{:?} {values:?}", array.shape()))
}

#[test]
fn every_code_has_the_value_that_ml_dtypes_gives_it() -> Result<()> {
    let device = Device::open("cpu")?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, include_bytes!("minifloats.safetensors"))?;
    let mut archive = Archive::open(&file)?;
    for name in ["F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "F4"] {
        let expected = printed(archive.load::<f32>(&device, &format!("{name} as f32"))?)?;
        assert_eq!(archive.element_type(name)?, name);
        assert_eq!(printed(archive.load_converting::<f32>(&device, name)?)?, expected, "{name}");
        assert_eq!(printed(archive.load_converting::<bf16>(&device, name)?)?, expected, "{name}");
        if name != "F8_E8M0" {
            assert_eq!(printed(archive.load_converting::<f16>(&device, name)?)?, expected, "{name}");
        }
        fails(archive.load::<u8>(&device, name), InvalidArgument, &[name, "`load_converting`"]);
    }
    fails(archive.limit(63).load_converting::<f32>(&device, "F4"), kernmill::ErrorKind::Limit, &["64 bytes"]);

    std::fs::write(&file, tensors(&[("x", "F6_E2M3", 4, &[0; 3])]))?;
    fails(Array::<f32>::load_converting(&device, &file), InvalidArgument, &["`F6_E2M3`", "a wider type"]);
    Ok(())
}

#[test]
fn a_weight_and_its_scale_load_as_they_are_stored() -> Result<()> {
    let device = Device::open("cpu")?;
    let file = tempfile::NamedTempFile::new()?;
    let half = 0.5f32.to_le_bytes();
    std::fs::write(
        &file,
        tensors(&[("weight", "F8_E4M3", 2, ONE_AND_TWO), ("weight_scale", "F32", 1, &half)]),
    )?;
    let mut archive = Archive::open(&file)?;
    let weight = archive.load_converting::<f32>(&device, "weight")?;
    assert_eq!(weight.to_vec()?, [1.0, 2.0]);
    assert_eq!((weight * archive.load::<f32>(&device, "weight_scale")?).to_vec()?, [0.5, 1.0]);
    Ok(())
}

#[derive(Params)]
struct Quantised {
    weight: Array<f16>,
    weight_scale: Option<Array<f32>>,
}

#[test]
fn parameters_take_small_floats_exactly_and_need_a_place_for_the_scale() -> Result<()> {
    let device = Device::open("cpu")?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &file,
        tensors(&[("weight", "F8_E4M3", 2, ONE_AND_TWO), ("weight_scale", "F8_E8M0", 1, &[147])]),
    )?;
    let mut like = Quantised { weight: Array::zeros(&device, [2]), weight_scale: None };
    fails(train::load(&like, &file), InvalidArgument, &["`weight_scale`", "no place"]);
    like.weight_scale = Some(Array::zeros(&device, [1]));
    let model = train::load(&like, &file)?;
    assert_eq!(model.weight.to_vec()?, [1.0, 2.0].map(f16::from_f32));
    assert_eq!(model.weight_scale.unwrap().to_vec()?, [1_048_576.0]);

    std::fs::write(&file, tensors(&[("arr_0", "F8_E8M0", 2, &[147; 2])]))?;
    fails(train::load(&like.weight, &file), InvalidArgument, &["`F8_E8M0`", "`f16`", "an `f32`"]);
    Ok(())
}
