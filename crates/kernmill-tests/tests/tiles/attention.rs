//! Every element of attention and of its gradients, over random ragged shapes, masks and layouts.

use kernmill::Result;
use kernmill::ops::{Attention, AttentionGradients};
use kernmill::prelude::*;
use kernmill::tile::{Multiplicand, TilePath};
use kernmill_testkit::{Random, cases, share, takes_full_sweeps};

use crate::reference::{self, Sum};
use crate::stored::{Layout, Stored};

cases![
    in_f32,
    in_bf16 if takes_full_sweeps,
    in_f16 if takes_full_sweeps,
    of_large_heads if takes_full_sweeps,
    over_many_keys if takes_full_sweeps,
    decoding_splits_the_keys,
    huge_scores_pick_one_value,
    many_short_sequences if takes_full_sweeps,
];

#[derive(Clone, Debug)]
struct Problem {
    batch: usize,
    key_heads: usize,
    group: usize,
    queries: usize,
    keys: usize,
    /// Of the keys and of the values.
    sizes: [usize; 2],
    layout: Layout,
    scale: f32,
    /// How far back and ahead a query sees.
    window: [usize; 2],
    has_queries_last: bool,
    lengths: Option<Vec<u32>>,
    has_score: bool,
    splits: Option<usize>,
}

impl Problem {
    fn random(random: &mut Random, size: usize, longest: usize) -> Self {
        let batch = 1 + random.below(2);
        let keys = 1 + random.below(longest);
        let other_length = 1 + random.below(longest);
        let windows = [
            [usize::MAX; 2],
            [usize::MAX, 0],
            [random.below(longest), 0],
            [random.below(40), random.below(150)],
        ];
        let lengths = Vec::from_iter((0..batch).map(|_| random.below(keys + 1) as u32));
        Self {
            batch,
            key_heads: 1 + random.below(2),
            group: random.pick(&[1, 1, 3]),
            queries: random.pick(&[keys, other_length]),
            keys,
            sizes: random.pick(&[[size; 2], [size; 2], [size - 5, size - 8]]),
            layout: random.pick(&[
                Layout::Contiguous,
                Layout::Aligned,
                Layout::Interleaved,
                Layout::ColumnMajor,
            ]),
            scale: random.pick(&[2.0, 3.0, 4.0, -3.0]) / (size as f32).sqrt(),
            window: random.pick(&windows),
            has_queries_last: random.percent(30),
            lengths: random.percent(50).then_some(lengths),
            has_score: random.percent(30),
            splits: random.percent(25).then_some(3),
        }
    }

    fn length(&self, batch: usize) -> usize {
        self.lengths.as_ref().map_or(self.keys, |lengths| lengths[batch] as usize)
    }

    fn score(&self, x: f64, [batch, head, query, key]: [usize; 4]) -> Option<[f64; 2]> {
        let position = query as i128
            + if self.has_queries_last { self.length(batch) as i128 - self.queries as i128 } else { 0 };
        let [before, after] = self.window.map(|reach| reach as i128);
        if key >= self.length(batch) || !(position - before..=position + after).contains(&(key as i128)) {
            None
        } else if self.has_score {
            let capped = (x / 3.0).tanh();
            let bias = ((batch + 2 * head + key) % 3) as f64;
            ((query + key) % 5 != 0).then_some([3.0 * capped + bias, 1.0 - capped * capped])
        } else {
            Some([x, 1.0])
        }
    }

    fn check<T: Multiplicand<Accumulator = f32>>(&self, device: &Device, tolerance: f64) -> Result<()> {
        let Self { batch, key_heads, queries, keys, sizes: [size, value_size], layout, .. } = *self;
        let heads = key_heads * self.group;
        let mut random = Random(keys as u64);
        let mut draw = |shape, is_padded: bool| {
            Stored::<T, 4>::new(device, shape, layout, |[batch, _, token, _]| {
                match is_padded && token >= self.length(batch) {
                    true => f64::NAN,
                    false => random.below(2001) as f64 / 1000.0 - 1.0,
                }
            })
        };
        let out_shape = [batch, heads, queries, value_size];
        let q = draw([batch, heads, queries, size], false)?;
        let k = draw([batch, key_heads, keys, size], true)?;
        let v = draw([batch, key_heads, keys, value_size], true)?;
        let out_gradient = draw(out_shape, false)?;
        let expected = reference::attention([&q, &k, &v, &out_gradient], self.scale.into(), &|x, place| {
            self.score(x, place)
        });

        let lengths = self.lengths.as_ref().map(|lengths| device.upload(lengths)).transpose()?;
        let mut attention = Attention::new(q.tensor(), k.tensor(), v.tensor())
            .scale(self.scale)
            .window(self.window[0], self.window[1]);
        if self.has_queries_last {
            attention = attention.queries_last();
        }
        if let Some(lengths) = &lengths {
            attention = attention.lengths(lengths);
        }
        if let Some(splits) = self.splits {
            attention = attention.splits(splits);
        }
        if self.has_score {
            attention = attention.score(device_fn!(|x: f32, [batch, head, query, key]: [usize; 4]| {
                assert!(head < heads && query < queries && key < keys);
                let bias = ((batch + 2 * head + key) % 3) as f32;
                if (query + key) % 5 == 0 { f32::NEG_INFINITY } else { 3.0 * (x / 3.0).tanh() + bias }
            }));
        }

        for &path in TilePath::all(device) {
            let attention = attention.clone().path(path);
            let mut out = Stored::blank(device, out_shape, layout)?;
            let mut log_sum_exp = device.zeros(batch * heads * queries)?;
            attention.launch_with_log_sum_exp(out.tensor_mut(), &mut log_sum_exp)?;
            let compare = |name: &str, found: &Stored<T, 4>, expected: &[Sum]| -> Result<()> {
                for (at, (found, Sum { value, magnitude })) in
                    found.read()?.into_iter().zip(expected).enumerate()
                {
                    let allowed = tolerance * (magnitude + if *magnitude > 0.0 { 1e-3 } else { 0.0 });
                    assert!(
                        (found - value).abs() <= allowed,
                        "{name}[{at}] is {found}, not {value}, on {path:?} in {self:?}"
                    );
                }
                Ok(())
            };
            compare("out", &out, &expected.out)?;
            for (found, expected) in log_sum_exp.read()?.into_iter().map(f64::from).zip(&expected.log_sum_exp)
            {
                assert!(
                    found == *expected || (found - expected).abs() < 1e-4,
                    "{found}, not {expected}, on {path:?} in {self:?}"
                );
            }

            let blank = |like: &Stored<T, 4>| Stored::blank(device, like.tensor().shape(), layout);
            let (mut of_q, mut of_k, mut of_v) = (blank(&q)?, blank(&k)?, blank(&v)?);
            let gradients =
                AttentionGradients { q: of_q.tensor_mut(), k: of_k.tensor_mut(), v: of_v.tensor_mut() };
            attention.backward(out.tensor(), &log_sum_exp, out_gradient.tensor(), gradients)?;
            compare("q's gradient", &of_q, &expected.q_gradient)?;
            compare("k's gradient", &of_k, &expected.k_gradient)?;
            compare("v's gradient", &of_v, &expected.v_gradient)?;
        }
        Ok(())
    }
}

/// A GPU gets longer sequences, since its tiles are larger.
fn longest(device: &Device) -> usize {
    if TilePath::best(device) == TilePath::Plain { 150 } else { 450 }
}

fn random_problems<T: Multiplicand<Accumulator = f32>>(
    device: &Device,
    sizes: &[usize],
    tolerance: f64,
) -> Result<()> {
    let mut random = Random((sizes[0] + size_of::<T>()) as u64);
    let count = share(device, sizes.len() as u32) as usize;
    sizes[..count].iter().try_for_each(|&size| {
        Problem::random(&mut random, size, longest(device)).check::<T>(device, tolerance)
    })
}

/// Three roundings, of half a unit in the last place each.
const BF16_TOLERANCE: f64 = 3.0 / 256.0;

async fn in_f32(device: Device) -> Result<()> {
    random_problems::<f32>(&device, &[24, 32, 32, 40, 64, 128], 2e-5)
}

async fn in_bf16(device: Device) -> Result<()> {
    random_problems::<bf16>(&device, &[128, 128, 96, 64, 64, 32], BF16_TOLERANCE)
}

async fn in_f16(device: Device) -> Result<()> {
    random_problems::<f16>(&device, &[64, 128], BF16_TOLERANCE / 8.0)
}

async fn of_large_heads(device: Device) -> Result<()> {
    random_problems::<bf16>(&device, &[256, 192], BF16_TOLERANCE)
}

/// The tallest tiles serve only these.
async fn over_many_keys(device: Device) -> Result<()> {
    let problem = Problem {
        batch: 1,
        key_heads: 1,
        group: 1,
        queries: 200,
        keys: 3150,
        sizes: [72, 8],
        layout: Layout::Contiguous,
        window: [usize::MAX, 0],
        has_queries_last: true,
        lengths: None,
        splits: Some(1),
        ..Problem::random(&mut Random(2), 128, 1)
    };
    problem.check::<bf16>(&device, BF16_TOLERANCE)
}

async fn decoding_splits_the_keys(device: Device) -> Result<()> {
    let mut random = Random(1);
    for round in 0..share(&device, 3) {
        let problem = Problem {
            batch: 2,
            group: [4, 1, 5][round as usize],
            queries: 1,
            keys: 1100,
            window: [usize::MAX, 0],
            has_queries_last: true,
            lengths: Some(vec![1037, 20 * round]),
            has_score: round == 2,
            splits: (round == 0).then_some(5),
            ..Problem::random(&mut random, if takes_full_sweeps(&device) { 128 } else { 32 }, 1)
        };
        problem.check::<bf16>(&device, BF16_TOLERANCE)?;
    }
    Ok(())
}

async fn huge_scores_pick_one_value(device: Device) -> Result<()> {
    let q = device.upload(&[1e10f32, -1e10])?;
    let k = device.upload(&Vec::from_iter((0..100).map(|key| (key * 37 % 100) as f32 * 1e10)))?;
    let v = device.upload(&Vec::from_iter((1..=100).map(|value| value as f32)))?;
    let attention =
        Attention::new(q.tensor([1, 1, 2, 1]), k.tensor([1, 1, 100, 1]), v.tensor([1, 1, 100, 1])).scale(0.3);
    let mut out = device.zeros(2)?;
    attention.splits(2).launch(out.tensor_mut([1, 1, 2, 1]))?;
    assert_eq!(out.read()?, [28.0, 1.0]);
    Ok(())
}

/// There are more than an axis of a grid holds. With equal scores, each query takes the mean of the values it sees.
async fn many_short_sequences(device: Device) -> Result<()> {
    let shape @ [batch, ..] = [65537, 1, 2, 1];
    let values = Vec::from_iter((0..2 * batch).map(|at| at as f32));
    let (qk, v, ones) =
        (device.zeros::<f32>(2 * batch)?, device.upload(&values)?, device.upload(&vec![1.0; 2 * batch])?);
    let attention = Attention::new(qk.tensor(shape), qk.tensor(shape), v.tensor(shape)).causal();
    let zeros = || device.zeros::<f32>(2 * batch);
    let (mut out, mut log_sum_exp) = (zeros()?, zeros()?);
    attention.launch_with_log_sum_exp(out.tensor_mut(shape), &mut log_sum_exp)?;
    assert_eq!(out.read()?, Vec::from_iter(values.chunks(2).flat_map(|pair| [pair[0], pair[0] + 0.5])));

    let mut gradients = [zeros()?, zeros()?, zeros()?];
    let [q, k, v] = gradients.each_mut().map(|gradient| gradient.tensor_mut(shape));
    attention.backward(
        out.tensor(shape),
        &log_sum_exp,
        ones.tensor(shape),
        AttentionGradients { q, k, v },
    )?;
    let is_right = |pair: &[f32]| (pair[0] - 1.5).abs() < 1e-5 && (pair[1] - 0.5).abs() < 1e-5;
    assert!(gradients[2].read()?.chunks(2).all(is_right));
    Ok(())
}
