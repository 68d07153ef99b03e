//! Mistakes, which must name their cause and the caller's line.

use kernmill::ErrorKind::{Fault, InvalidArgument};
use kernmill::Result;
use kernmill::array::ArchiveWriter;
use kernmill::prelude::*;
use kernmill_nn::{self as nn, Attention, Conv, Linear, Pool, Weights};
use kernmill_testkit::{cases, fails, marked};

cases![
    a_length_beyond_the_keys_names_the_callers_line,
    a_bad_batch_leaves_the_running_statistics,
    a_checkpoint_is_not_half_read,
    bad_shapes_name_the_line,
    faults_name_the_line,
    a_missing_or_misshapen_weight_is_named
];

fn here(mark: &str) -> String {
    marked("errors.rs", include_str!("errors.rs"), mark)
}

async fn bad_shapes_name_the_line(device: Device) -> Result<()> {
    let zeros = |shape: &[usize]| Array::<f32>::zeros(&device, shape);
    let (x, weight, plain) = (zeros(&[1, 4, 5, 5]), zeros(&[6, 3, 3, 3]), Conv::default());
    let mismatched = nn::conv2d(&x, &weight, plain); // here: conv
    let words = ["conv2d: [1, 4, 5, 5] and [6, 3, 3, 3]", "4 channels", &here("conv")];
    fails(mismatched.check(), InvalidArgument, &words);
    let later = nn::layer_norm(&nn::max_pool2d(&nn::silu(&mismatched), Pool::new(2)), None, None, 1e-5);
    fails(later.check(), InvalidArgument, &words);

    let weight = zeros(&[6, 4, 3, 3]);
    let refused = [
        (nn::conv2d(&x, &weight, plain.stride(0)), "at least 1"),
        (nn::conv2d(&x, &weight, plain.dilation(3)), "does not fit"),
        (nn::conv2d(&x, &weight, plain.padding(usize::MAX)), "limit"),
        (nn::conv2d(&x, &weight, plain.groups(4)), "whole groups"),
        (nn::conv2d(&x, &weight, plain.stride(2).same()), "stride of 1"),
        (nn::conv1d(&x, &weight, plain), "3 axes"),
        (nn::conv_transpose2d(&x, &zeros(&[4, 1, 1, 1]), plain.padding(3)), "no output"),
        (nn::max_pool2d(&x, Pool::new(2).padding(2)), "half"),
        (nn::linear(&x, &zeros(&[2, 4]), None), "takes 4"),
        (nn::layer_norm(&x, Some(&zeros(&[4])), None, 1e-5), "last axes"),
        (nn::group_norm(&x, 3, None, None, 1e-5), "3 whole groups"),
        (
            nn::KvCache::new(&device, 1, [1, 4, 5, 5]).attend(
                0,
                [&x; 3],
                Attention::default().lengths(&device.scalar(2)),
            ),
            "one length",
        ),
        (nn::Rotary::new(3, 100.0).at(&device.array(&[0], [1])).apply(&x), "must be even"),
        (nn::dropout(&x, 1.5, RandomKey::new(0)), "from 0 to 1"),
        (
            nn::attention(&x, &zeros(&[1, 3, 5, 5]), &zeros(&[1, 3, 5, 5]), Attention::default()),
            "whole groups",
        ),
        (nn::attention(&x, &x, &x, Attention::default().bias(&zeros(&[4]))), "broadcast"),
    ];
    for (result, cause) in refused {
        fails(result.check(), InvalidArgument, &[cause, "errors.rs"]);
    }
    Ok(())
}

async fn faults_name_the_line(device: Device) -> Result<()> {
    let table = Array::<f32>::ones(&device, [3, 2]);
    for token in [3, -1] {
        let rows = nn::embedding(&device.scalar(token), &table); // here: embedding
        fails(rows.to_vec(), Fault, &["has no index", &here("embedding")]);
    }
    let (mut cache, x) =
        (nn::KvCache::new(&device, 1, [1, 1, 3, 2]), Array::<f32>::ones(&device, [1, 1, 2, 2]));
    cache.advance(2);
    let attended = cache.attend(0, [&x; 3], Attention::default()); // here: cache
    fails(attended.to_vec(), Fault, &["a window of 2 from 2 on", &here("cache")]);
    Ok(())
}

async fn a_bad_batch_leaves_the_running_statistics(device: Device) -> Result<()> {
    type Inputs = (nn::BatchNorm<f32>, Array<u32>);
    fn step((mut norm, rows): Inputs) -> (nn::BatchNorm<f32>, Array<f32>) {
        let y = norm.train(&nn::embedding(&rows, &rows.device().array(&[1.0, 3.0], [2, 1])));
        (norm, y)
    }
    let compiled = compile(step);
    for step in [&step as &dyn Fn(Inputs) -> _, &compiled] {
        let mut norm =
            nn::BatchNorm::new(&Weights::random(&device, RandomKey::new(0)), 1, 1e-5)?.momentum(0.5);
        for (row, mean) in [(1, 1.0), (9, 1.0), (1, 1.5)] {
            let y;
            (norm, y) = step((norm, device.array(&[0, row], [2])));
            eval(&norm)?;
            assert_eq!((y.to_vec().is_ok(), norm.running_mean.0.to_vec()?), (row == 1, vec![mean]));
        }
    }
    Ok(())
}

async fn a_checkpoint_is_not_half_read(device: Device) -> Result<()> {
    use nn::models::{Decoder, Llama, LlamaConfig};
    let folder = tempfile::tempdir()?;
    let [tokens, head] = [1.0f32, 2.0].map(|value| Array::full(&device, [3, 2], value));
    let (norm, path) = (Array::<f32>::ones(&device, [2]), folder.path().join("model.safetensors"));
    let file = || {
        ArchiveWriter::new()
            .add("model.embed_tokens.weight", &tokens)
            .add("lm_head.weight", &head)
            .add("model.norm.weight", &norm)
    };
    let tied = LlamaConfig { vocabulary: 3, width: 2, layers: 0, ties_head: true, ..LlamaConfig::default() };
    file().save(&path)?;
    assert_eq!(Llama::new(&Weights::open(&device, &path)?, tied)?.head(&norm).to_vec()?, [4.0; 3]);
    file().add("model.layers.0.input_layernorm.weight", &norm).save(&path)?;
    fails(
        Llama::<f32>::new(&Weights::open(&device, &path)?, tied),
        InvalidArgument,
        &["layers.0", "no place"],
    );

    let config = r#"{"hidden_size": 2, "num_attention_heads": 1, "rope_parameters": {"rope_type": "default"}, "rope_scaling": {"factor": 2}}"#;
    std::fs::write(folder.path().join("config.json"), config)?;
    fails(Llama::<f32>::load(&device, folder.path()), InvalidArgument, &["rope_scaling"]);
    Ok(())
}

async fn a_missing_or_misshapen_weight_is_named(device: Device) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let saved = vec![Linear::<f32>::new(&Weights::random(&device, RandomKey::new(0)), 2, 3)?];
    kernmill::train::save(&saved, folder.path().join("model.safetensors"))?;
    let weights = Weights::open(&device, folder.path())?;
    assert_eq!(Linear::<f32>::new(&weights.under(0), 2, 3)?.weight.to_vec()?, saved[0].weight.to_vec()?);
    fails(Linear::<f32>::new(&weights.under(1), 2, 3), InvalidArgument, &["`1.weight`", "no such array"]);
    fails(
        Linear::<f32>::new(&weights.under(0), 3, 2),
        InvalidArgument,
        &["`0.weight`", "[3, 2]", "must be [2, 3]"],
    );
    fails(Linear::<f32>::without_bias(&weights.under(0), 2, 3), InvalidArgument, &["`0.bias`", "no place"]);
    std::fs::write(folder.path().join("config.json"), r#"{"model_type": "t5"}"#)?;
    fails(nn::models::Gpt2::<f32>::load(&device, folder.path()), InvalidArgument, &["config.json", "t5"]);
    Ok(())
}

async fn a_length_beyond_the_keys_names_the_callers_line(device: Device) -> Result<()> {
    let x = Array::<f32>::ones(&device, [1, 1, 4, 8]);
    let (y, line) = (nn::attention(&x, &x, &x, Attention::default().lengths(&device.scalar(5))), line!());
    fails(y.to_vec(), Fault, &["a length of 5", &format!("errors.rs:{line}")]);
    Ok(())
}
