//! Going through parameters by name, and what optimisers do for many of them.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::array::{AnyArray, Frozen};
use kernmill::prelude::*;
use kernmill::train::{self, Adam, AdamW, Sgd, global_norm};
use kernmill_testkit::{cases, fails, takes_full_sweeps};

cases![
    arrays_are_visited_mapped_and_zipped_by_name,
    a_mismatch_among_arrays_is_named,
    frozen_arrays_never_move,
    master_weights_add_up_small_steps_and_yield_to_changes,
    a_step_on_many_arrays_takes_few_launches if takes_full_sweeps,
    an_embeddings_gradient_is_repeatable,
];

#[derive(Clone, Params)]
struct Model {
    layers: Vec<Array<f32>>,
    bias: Option<Array<f32>>,
}

async fn arrays_are_visited_mapped_and_zipped_by_name(device: Device) -> Result<()> {
    let model =
        Model { layers: vec![device.scalar(3.0), device.scalar(0.0)], bias: Some(device.scalar(4.0)) };
    let mut names = vec![];
    (model.clone(), device.scalar(1u8)).for_each_array(|name, _: &AnyArray| names.push(name.to_string()))?;
    assert_eq!(names, ["0.layers.0", "0.layers.1", "0.bias", "1"]);
    let lengths = model.map_arrays(|name, x: &Array<f32>| x * name.len() as f32);
    let sums = model.zip_arrays(&lengths, |_, a: &Array<f32>, b| a + b);
    eval((&sums, &lengths.layers[..], &device.scalar(1u8)))?;
    assert_eq!((sums.layers[0].item()?, sums.bias.unwrap().item()?), (27.0, 20.0));
    assert!(global_norm(&model)?.allclose(5.0, 1e-6, 0.0)?);
    Ok(())
}

async fn a_mismatch_among_arrays_is_named(device: Device) -> Result<()> {
    let mixed = (device.scalar(1.0f32), device.scalar(1u32));
    fails(
        mixed.map_arrays(|_, x: &Array<f32>| x.clone()).0.check(),
        InvalidArgument,
        &["`1` is of `u32`", "params.rs"],
    );
    fails(
        mixed.map_arrays(|_, _: &AnyArray| mixed.0.clone().into()).0.check(),
        InvalidArgument,
        &["`1`", "cannot become"],
    );
    fails(global_norm(&mixed), InvalidArgument, &["`1` is of `u32`"]);
    let [short, long] = [1, 2].map(|len| vec![mixed.0.clone(); len]);
    fails(
        short.zip_arrays(&long, |_, a: &Array<f32>, _| a.clone())[0].check(),
        InvalidArgument,
        &["nothing", "`1`"],
    );
    Ok(())
}

async fn frozen_arrays_never_move(device: Device) -> Result<()> {
    let mut params = (Frozen(device.scalar(2.0f32)), device.scalar(4.0f32));
    let gradient = grad(&params, |(Frozen(a), b)| a * b);
    assert_eq!((gradient.0.0.item()?, gradient.1.item()?), (0.0, 2.0));
    AdamW::new(&params).weight_decay(0.5).step(&mut params, &gradient, 0.5)?;
    assert!(params.0.0.item()? == 2.0 && params.1.allclose(2.5, 1e-6, 0.0)?);
    Ok(())
}

async fn master_weights_add_up_small_steps_and_yield_to_changes(device: Device) -> Result<()> {
    let mut params = (device.scalar(bf16::ONE), device.scalar(1.0f32));
    let gradient = params.clone();
    let mut sgd = Sgd::new(&params, 0.0).master_weights(&params);
    let file = tempfile::Builder::new().suffix(".safetensors").tempfile()?;
    // Each is a quarter of the distance to the next `bf16`.
    for _ in 0..8 {
        sgd.step(&mut params, &gradient, 1.0 / 1024.0)?;
        train::save(&sgd, &file)?;
        sgd = train::load(&sgd, &file)?;
    }
    assert_eq!([params.0.item()?.to_f32(), params.1.item()?], [1.0 - 8.0 / 1024.0; 2]);
    params.0 = device.scalar(bf16::from_f32(3.0));
    sgd.step(&mut params, &gradient, 0.5)?;
    assert_eq!(params.0.item()?.to_f32(), 2.5);
    Ok(())
}

async fn a_step_on_many_arrays_takes_few_launches(device: Device) -> Result<()> {
    let mut params = Vec::from_iter((0..200).map(|number| Array::full(&device, [number * 7], number as f32)));
    let mut adam = Adam::new(&params).clip_norm(1e9);
    let gradient = params.clone();
    eval((&params, &adam))?;
    let before = device.statistics().launches();
    adam.step(&mut params, &gradient, 0.5)?;
    let launches = device.statistics().launches() - before;
    assert!(launches < 30 || device.limits().buffers() < 128, "{launches} launches");
    for (number, param) in params.iter().enumerate() {
        assert!(param.to_vec()?.iter().all(|x| (x - (number as f32 - 0.5)).abs() < 1e-4), "array {number}");
    }
    Ok(())
}

async fn an_embeddings_gradient_is_repeatable(device: Device) -> Result<()> {
    let rows = Vec::from_iter((0..3000).map(|k: i32| [0, 0, 0, 2, -1][k as usize * 7 % 5]));
    let seed = Array::<f32>::normal(&device, [3000, 2], RandomKey::new(1));
    let mut expected = [0.0; 8];
    for (place, term) in seed.to_vec()?.into_iter().enumerate() {
        expected[2 * i32::rem_euclid(rows[place / 2], 4) as usize + place % 2] += f64::from(term);
    }
    let gradient = || {
        vjp(&Array::zeros(&device, [4, 2]), &seed, |table| table.take(&device.array(&rows, [3000]), 0))
            .1
            .to_vec()
    };
    let first = gradient()?;
    assert!(
        first.iter().zip(expected).all(|(&actual, expected)| (f64::from(actual) - expected).abs() < 1e-3),
        "{first:?}"
    );
    (0..5).try_for_each(|_| gradient().map(|again| assert_eq!(again, first)))
}
