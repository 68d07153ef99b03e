//! Prints the five likeliest classes of each picture, by one of timm's ResNets.

use anyhow::{Context, Result};
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use kernmill::prelude::*;
use kernmill_models::{config, folder_of, operands};
use kernmill_nn::models::ResNet;
use serde_json::Value;

const USAGE: &str = "classify [--model NAME_OR_FOLDER] [--names NAME_OR_FOLDER] PICTURE..";
/// timm's files have no names for ImageNet's classes, and this model's `config.json` has.
const IMAGENET_NAMES: &str = "microsoft/resnet-50";

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let model: Option<String> = arguments.opt_value_from_str("--model")?;
    let names: Option<String> =
        arguments.opt_value_from_str("--names")?.or(model.is_none().then(|| IMAGENET_NAMES.into()));
    let pictures = operands(arguments, USAGE)?;

    let folder = folder_of(
        model.as_deref().unwrap_or("timm/resnet18.a1_in1k"),
        &["config.json", "model.safetensors"],
    )?;
    let names = names.map_or(Ok(Value::Null), |names| config(&folder_of(&names, &["config.json"])?))?;
    let device = Device::best()?;
    let (model, settings) = (ResNet::<f32>::load(&device, &folder)?, config(&folder)?);
    for path in pictures {
        let picture = open_upright(&path).with_context(|| path.clone())?;
        let input = prepare(&device, &picture, &settings["pretrained_cfg"])?;
        let mut classes = Vec::from_iter(model.forward(&input).softmax(-1).to_vec()?.into_iter().enumerate());
        classes.sort_by(|a, b| b.1.total_cmp(&a.1));
        println!("{path}");
        for (class, probability) in classes.into_iter().take(5) {
            let name = names["id2label"][class.to_string()].as_str().unwrap_or_default();
            println!("{probability:8.4} {class:4} {name}");
        }
    }
    Ok(())
}

/// Cameras store a picture as the sensor saw it, with a note of how to turn it.
fn open_upright(path: &str) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// The middle of `picture` as `[1, 3, side, side]`, at the size and with the colours that the model was trained on.
fn prepare(device: &Device, picture: &DynamicImage, training: &Value) -> Result<Array<f32>> {
    let number = |value: &Value| value.as_f64().context("the model's `pretrained_cfg` is not complete");
    let side = number(&training["input_size"][1])? as u32;
    let uncropped = (f64::from(side) / number(&training["crop_pct"])?) as u32;
    let margin = uncropped.saturating_sub(side) / 2;
    let middle = picture
        .resize_to_fill(uncropped, uncropped, FilterType::CatmullRom)
        .crop_imm(margin, margin, side, side);

    let per_channel = |key: &str| -> Result<Array<f32>> {
        let [red, green, blue] = [0, 1, 2].map(|channel| number(&training[key][channel]));
        Ok(device.array(&[red?, green?, blue?].map(|own| own as f32), [3]))
    };
    let pixels = device.array(middle.into_rgb32f().as_raw(), [1, side as usize, side as usize, 3]);
    Ok(((pixels - per_channel("mean")?) / per_channel("std")?).permute([0, 3, 1, 2]))
}
