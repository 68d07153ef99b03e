//! Times whole models and convolutions, on random weights and data. `bench/models.py` times PyTorch on the same work.
//!
//! `cargo run --release -p kernmill-nn --example bench -- [NAME..]` runs those named, or all that suit a GPU. A name that ends in
//! `-profile` prints the profile too.

mod measure;

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{AdamW, cross_entropy};
use kernmill_nn::models::*;
use kernmill_nn::{self as nn, Real, Weights};
use measure::{Bench, check};

type Benchmark = fn(&Bench) -> Result<()>;

const FOR_GPUS: [(&str, Benchmark); 8] = [
    ("gpt2-train", train_gpt2),
    ("encoder", encode::<bf16>),
    ("encoder-f16", encode::<f16>),
    ("resnet", classify),
    ("resnet-train", train_resnet),
    ("conv", convolve),
    ("gpt2-decode", |bench| {
        decode(bench, &Gpt2::<bf16>::new(&bench.weights(), Gpt2Config::default())?, 1000)
    }),
    ("llama-decode", |bench| {
        decode(bench, &Llama::<bf16>::new(&bench.weights(), LlamaConfig::default())?, 1000)
    }),
];
const FOR_CPUS: [(&str, Benchmark); 2] = [
    ("minilm-f32", embed),
    ("gpt2-decode-f32", |bench| {
        decode(bench, &Gpt2::<f32>::new(&bench.weights(), Gpt2Config::default())?, 100)
    }),
];

fn main() -> Result<()> {
    let mut names = Vec::from_iter(std::env::args().skip(1));
    if names.is_empty() {
        names.extend(FOR_GPUS.map(|(name, _)| name.to_string()));
    }
    for given in &names {
        let name = given.strip_suffix("-profile").unwrap_or(given);
        let all = || FOR_GPUS.iter().chain(&FOR_CPUS);
        let unknown = || {
            kernmill::Error::other(format!(
                "`{name}` is none of {:?}",
                Vec::from_iter(all().map(|(name, _)| name))
            ))
        };
        let (_, benchmark) = all().find(|(known, _)| *known == name).ok_or_else(unknown)?;
        benchmark(&Bench::new(name, name != given)?)?;
    }
    Ok(())
}

/// Times `step` on a state that it replaces, and checks that the loss falls.
fn train<S: Params>(bench: &Bench, start: S, step: impl Fn(S) -> Result<(S, Array<f32>)>) -> Result<()> {
    let mut state = Some(start);
    let mut losses = vec![];
    bench.time("", 5, || {
        let (next, loss) = step(state.take().expect("the last step left one"))?;
        state = Some(next);
        losses.push(loss);
        Ok(())
    })?;
    let (first, last) = (losses[0].item()?, losses[losses.len() - 1].item()?);
    check(last < first, format!("the loss went from {first} to {last}"))
}

fn train_gpt2(bench: &Bench) -> Result<()> {
    let model =
        Gpt2::<bf16>::new(&bench.weights(), Gpt2Config { vocabulary: 50304, ..Gpt2Config::default() })?;
    let adam = AdamW::new(&model).clip_norm(1.0).master_weights(&model);
    let text = RandomKey::new(1).split().map(|key| Array::integers(&bench.device, [16, 1024], 0..50257, key));
    let step = compile(|(mut model, mut adam, text): (Gpt2<bf16>, AdamW, [Array<u32>; 2])| {
        let (loss, gradient) =
            value_and_grad(&model, |model| cross_entropy(&model.logits(&text[0]), &text[1]));
        adam.step(&mut model, &gradient, 1e-4).map(|()| ((model, adam, text), loss.cast()))
    });
    train(bench, (model, adam, text), step)
}

fn images(device: &Device) -> Array<bf16> {
    Array::normal(device, [128, 224, 224, 3], RandomKey::new(1))
}

fn train_resnet(bench: &Bench) -> Result<()> {
    let model = ResNet::<bf16>::new(&bench.weights(), ResNetConfig::default())?;
    let adam = AdamW::new(&model).clip_norm(1.0).master_weights(&model);
    let labels = Array::integers(&bench.device, [128], 0..1000, RandomKey::new(2));
    let step =
        compile(|(model, mut adam, images, labels): (ResNet<bf16>, AdamW, Array<bf16>, Array<u32>)| {
            let ((loss, mut trained), gradient) = value_and_grad(&model, |model| {
                let mut model = model.clone();
                (cross_entropy(&model.train(&images.permute([0, 3, 1, 2])), &labels), model)
            });
            drop(model);
            adam.step(&mut trained, &gradient, 1e-4).map(|()| ((trained, adam, images, labels), loss.cast()))
        });
    train(bench, (model, adam, images(&bench.device), labels), step)
}

/// Times a model on a batch, and checks the first item's result against that of the item alone, on the CPU.
fn infer<M: Params + Clone, I: Element, T: Real>(
    bench: &Bench,
    make: fn(&Weights) -> Result<M>,
    x: Array<I>,
    forward: fn((M, Array<I>)) -> Array<T>,
) -> Result<()> {
    let (model, compiled) = (make(&bench.weights())?, compile(forward));
    bench.time("", 20, || compiled((model.clone(), x.clone())).check())?;
    let cpu = Bench { device: Device::open("cpu")?, ..bench.clone() };
    let expected = forward((make(&cpu.weights())?, x.slice(..1).to_device(&cpu.device)));
    measure::check_near(&compiled((model, x)).slice(..1), &expected)
}

fn classify(bench: &Bench) -> Result<()> {
    let make = |weights: &Weights| ResNet::new(weights, ResNetConfig::default());
    infer(bench, make, images(&bench.device), |(model, images)| model.forward(&images.permute([0, 3, 1, 2])))
}

fn encode<T: Real>(bench: &Bench) -> Result<()> {
    let make = |weights: &Weights| {
        (0..12).map(|_| Gpt2Block::<T>::new(weights, Gpt2Config::default())).collect::<Result<Vec<_>>>()
    };
    infer(bench, make, Array::normal(&bench.device, [32, 128, 768], RandomKey::new(1)), |(blocks, x)| {
        blocks.iter().fold(x, |x, block| {
            block.forward(&x, |[q, k, v]| nn::attention(q, k, v, nn::Attention::default()))
        })
    })
}

fn embed(bench: &Bench) -> Result<()> {
    let make = |weights: &Weights| {
        Bert::<f32>::new(
            weights,
            BertConfig { width: 384, inner_width: 1536, layers: 6, ..BertConfig::default() },
        )
    };
    infer(
        bench,
        make,
        Array::integers(&bench.device, [32, 128], 0..30522, RandomKey::new(1)),
        |(model, tokens)| model.hidden(&tokens, &tokens.device().scalar(128), None),
    )
}

fn convolve(bench: &Bench) -> Result<()> {
    type Inputs = (Array<bf16>, Array<bf16>, Setting<usize>);
    // Both arrays have their channels last, as the peer's have.
    fn conv((x, weight, Setting(groups)): Inputs) -> Array<bf16> {
        let [x, weight] = [x, weight].map(|array| array.permute([0, 3, 1, 2]));
        nn::conv2d(&x, &weight, nn::Conv::default().padding(1).groups(groups)).permute([0, 2, 3, 1])
    }
    let cpu = Device::open("cpu")?;
    for [channels, side, groups] in [[64, 56, 1], [256, 14, 1], [128, 56, 128]] {
        let x = Array::normal(&bench.device, [128, side, side, channels], RandomKey::new(1));
        let weight = Array::normal(&bench.device, [channels, 3, 3, channels / groups], RandomKey::new(2));
        eval((&x, &weight))?;
        let run = || conv((x.clone(), weight.clone(), Setting(groups)));
        bench.time(&format!(" 128x{channels}x{side}x{side}, {groups} groups"), 20, || eval(&run()))?;
        measure::check_near(
            &run().slice(127..),
            &conv((x.slice(127..).to_device(&cpu), weight.to_device(&cpu), Setting(groups))),
        )?;
    }
    Ok(())
}

/// Times one token of [`generate`] after a prompt that nearly fills a cache of so many `places`, and checks the last token.
fn decode<M: Decoder>(bench: &Bench, model: &M, places: usize) -> Result<()> {
    const TURNS: usize = 10;
    let count = Bench::calls(TURNS) + 2;
    let prompt = Array::integers(&bench.device, [1, places - count], 0..50000, RandomKey::new(1));
    let mut generated = generate(model, &prompt, count, Sampling::Greedy);
    let mut tokens = prompt.to_vec()?;
    let mut bytes = 0;
    model
        .for_each_array(|_, weights: &Array<M::Element>| bytes += weights.len() * size_of::<M::Element>())?;
    let seconds = bench
        .time("", TURNS, || generated.next().expect("there are enough").map(|next| tokens.extend(next)))?;

    let (last, before) =
        (tokens[tokens.len() - 1], bench.device.array(&tokens[..tokens.len() - 1], [1, tokens.len() - 1]));
    let logits = model.head(&model.hidden(&before, None).flip(1).slice((0, 0))).cast::<f32>();
    let shortfall = ((logits.max() - logits.slice(last as usize)) / logits.std()).item()?;
    check(shortfall < 0.2, format!("the last token is {shortfall} deviations short of the best"))?;

    let (from, mut to) = (bench.device.zeros::<u32>(1 << 26)?, bench.device.zeros(1 << 26)?);
    to.copy_from(&from)?;
    let copy = 10.0 * 2.0 * (4 << 26) as f64
        / bench.device.time(|| (0..10).try_for_each(|_| to.copy_from(&from)))?.as_secs_f64();
    println!(
        "  it reads the weights at {:.0} GB/s, and a copy moves {:.0}",
        bytes as f64 / seconds / 1e9,
        copy / 1e9
    );
    Ok(())
}
