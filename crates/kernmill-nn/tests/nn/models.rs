//! Small models with random weights. Each device must agree with the CPU, whose results on real weights `models/` checks.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{AdamW, cross_entropy};
use kernmill_nn::Weights;
use kernmill_nn::models::*;
use kernmill_testkit::{cases, takes_full_sweeps};

use crate::reference::{assert_near, patterned};

cases![
    gpt2_decodes_what_the_whole_sequence_predicts,
    llama_decodes_what_the_whole_sequence_predicts if takes_full_sweeps,
    berts_padding_changes_nothing if takes_full_sweeps,
    gpt2_learns_a_sequence_in_mixed_precision if takes_full_sweeps,
    resnet_trains_as_on_the_cpu if takes_full_sweeps,
];

const GPT2: Gpt2Config =
    Gpt2Config { vocabulary: 23, positions: 16, width: 16, layers: 2, heads: 2, epsilon: 1e-5 };

fn weights(device: &Device) -> Weights {
    Weights::random(device, RandomKey::new(7))
}

fn assert_same(what: &str, actual: &Array<f32>, expected: &Array<f32>) -> Result<()> {
    assert_near(what, actual, &Vec::from_iter(expected.to_vec()?.into_iter().map(f64::from)))
}

fn decodes<M: Decoder<Element = f32>>(device: &Device, make: fn(&Weights) -> Result<M>) -> Result<()> {
    // With weights as small as a new model's, it would only repeat its last token.
    let sharpened = |device: &Device| {
        make(&weights(device))
            .map(|model| model.map_arrays(|_, x: &Array<f32>| x * if x.rank() == 2 { 5.0 } else { 1.0 }))
    };
    let (model, prompt) = (sharpened(device)?, device.array(&[3, 1, 4, 1, 5, 9], [2, 3]));
    let generated = generate(&model, &prompt, 6, Sampling::Greedy).collect::<Result<Vec<_>>>()?;
    let generated = device.array(&generated.concat(), [6, 2]).transpose();
    let whole = Array::concatenate(device, [&prompt, &generated], 1);
    let logits = model.logits(&whole);
    assert_eq!(logits.argmax_axis(-1).slice((.., 2..8)).to_vec()?, generated.to_vec()?);

    let broken = model.map_arrays(|_, x: &Array<f32>| x * f32::NAN);
    let first = generate(&broken, &prompt, 2, Sampling::Greedy).next().unwrap();
    kernmill_testkit::fails(first, kernmill::ErrorKind::Fault, &["NaN"]);

    let cpu = Device::open("cpu")?;
    assert_same("the logits", &logits, &sharpened(&cpu)?.logits(&whole.to_device(&cpu)))
}

async fn gpt2_decodes_what_the_whole_sequence_predicts(device: Device) -> Result<()> {
    decodes(&device, |weights| Gpt2::new(weights, GPT2))
}

async fn llama_decodes_what_the_whole_sequence_predicts(device: Device) -> Result<()> {
    decodes(&device, |weights| {
        let sizes = LlamaConfig {
            vocabulary: 23,
            width: 16,
            inner_width: 24,
            layers: 2,
            heads: 4,
            key_heads: 2,
            head_size: 8,
            ..LlamaConfig::default()
        };
        Llama::new(weights, LlamaConfig { ties_head: false, ..sizes })
    })
}

async fn berts_padding_changes_nothing(device: Device) -> Result<()> {
    let embed = |device: &Device, tokens: &[u32]| {
        let config = BertConfig {
            vocabulary: 23,
            width: 16,
            inner_width: 24,
            layers: 2,
            heads: 2,
            ..BertConfig::default()
        };
        Bert::<f32>::new(&weights(device), config)
            .map(|bert| bert.embed(&device.array(tokens, [1, tokens.len()]), &device.array(&[3], [1])))
    };
    assert_same(
        "the embedding",
        &embed(&device, &[3, 1, 4, 20, 22])?,
        &embed(&Device::open("cpu")?, &[3, 1, 4])?,
    )
}

async fn gpt2_learns_a_sequence_in_mixed_precision(device: Device) -> Result<()> {
    let step = compile(|(mut model, mut adam, text): (Gpt2<bf16>, AdamW, Array<u32>)| {
        let gradient = grad(&model, |model| {
            cross_entropy(&model.logits(&text.slice((.., ..11))), &text.slice((.., 1..)))
        });
        adam.step(&mut model, &gradient, 0.02).map(|()| (model, adam))
    });
    let model = Gpt2::new(&weights(&device), GPT2)?;
    let digits = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8];
    let text = device.array(&digits, [1, 12]);
    let adam = AdamW::new(&model).clip_norm(1.0).master_weights(&model);
    let (model, _) = (0..80).try_fold((model, adam), |(model, adam), _| step((model, adam, text.clone())))?;
    let recited =
        generate(&model, &text.slice((.., ..2)), 10, Sampling::Greedy).collect::<Result<Vec<_>>>()?;
    assert_eq!(recited.concat(), digits[2..]);
    Ok(())
}

async fn resnet_trains_as_on_the_cpu(device: Device) -> Result<()> {
    let after_a_step = |device: &Device| -> Result<_> {
        let model = ResNet::<f32>::new(
            &weights(device),
            ResNetConfig { blocks: [1, 1, 0, 0], has_bottlenecks: true, width: 4, classes: 5 },
        )?;
        let (images, labels) = (patterned(device, &[3, 3, 21, 19], 0), device.array(&[0u32, 4, 2], [3]));
        let ((_, mut model), gradient) = value_and_grad(&model, |model| {
            let mut model = model.clone();
            (cross_entropy(&model.train(&images), &labels), model)
        });
        kernmill::train::Sgd::new(&model, 0.9).step(&mut model, &gradient, 0.01)?;
        Ok(model.forward(&images))
    };
    assert_same("the logits", &after_a_step(&device)?, &after_a_step(&Device::open("cpu")?)?)
}
