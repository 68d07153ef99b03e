//! Attention and its gradients as they are defined, in `f64`.

use kernmill::Number;

use crate::stored::{Stored, indices};

/// Gives a final score and its derivative, or `None` for a key that the query does not see.
pub type Score<'a> = &'a dyn Fn(f64, [usize; 4]) -> Option<[f64; 2]>;

/// A result, with the sum of its terms' magnitudes, in proportion to which it may be rounded.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    pub magnitude: f64,
}

impl Sum {
    fn add(&mut self, term: f64, magnitude: f64) {
        self.value += term;
        self.magnitude += magnitude.abs();
    }
}

/// Each is in row-major order.
pub struct Reference {
    pub out: Vec<Sum>,
    pub log_sum_exp: Vec<f64>,
    pub q_gradient: Vec<Sum>,
    pub k_gradient: Vec<Sum>,
    pub v_gradient: Vec<Sum>,
}

pub fn attention<T: Number>(
    [q, k, v, out_gradient]: [&Stored<T, 4>; 4],
    scale: f64,
    score: Score,
) -> Reference {
    let [batches, heads, queries, size] = q.tensor().shape();
    let [_, key_heads, keys, value_size] = v.tensor().shape();
    let zeros = |like: &Stored<T, 4>| vec![Sum::default(); like.values.len()];
    let mut all = Reference {
        out: zeros(out_gradient),
        log_sum_exp: vec![],
        q_gradient: zeros(q),
        k_gradient: zeros(k),
        v_gradient: zeros(v),
    };
    for (row, [batch, head, query]) in indices([batches, heads, queries]).enumerate() {
        let first_key = (batch * key_heads + head / (heads / key_heads)) * keys;
        let own_q = &q.values[row * size..][..size];
        let upstream = &out_gradient.values[row * value_size..][..value_size];
        let seen = Vec::from_iter((0..keys).filter_map(|key| {
            let product = dot(own_q, &k.values[(first_key + key) * size..]);
            Some((first_key + key, score(scale * product, [batch, head, query, key])?))
        }));
        let max = seen.iter().map(|(_, [score, _])| *score).fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = seen.iter().map(|(_, [score, _])| (score - max).exp()).sum();
        all.log_sum_exp.push(max + total.ln());

        let out = &mut all.out[row * value_size..][..value_size];
        for &(key, [score, _]) in &seen {
            let weight = (score - max).exp() / total;
            for column in 0..value_size {
                let at = key * value_size + column;
                out[column].add(weight * v.values[at], weight * v.values[at]);
                all.v_gradient[at].add(weight * upstream[column], weight * upstream[column]);
            }
        }
        let mean: f64 = out.iter().zip(upstream).map(|(out, upstream)| out.value * upstream).sum();
        let mean_magnitude = out
            .iter()
            .zip(upstream)
            .map(|(out, upstream)| (out.magnitude * upstream).powi(2))
            .sum::<f64>()
            .sqrt();
        for &(key, [score, derivative]) in &seen {
            let factor = (score - max).exp() / total * derivative * scale;
            let own = dot(upstream, &v.values[key * value_size..]);
            let (gradient, magnitude) = (factor * (own - mean), factor * (own.abs() + mean_magnitude));
            for (column, &q) in own_q.iter().enumerate() {
                let k = k.values[key * size + column];
                all.q_gradient[row * size + column].add(gradient * k, magnitude * k);
                all.k_gradient[key * size + column].add(gradient * q, magnitude * q);
            }
        }
    }
    all
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
