//! The sweep's operations: each with its problems, and as we and PyTorch write it.

use kernmill::array::{MatrixNorm, Padding};
use kernmill::ops::Side;
use kernmill::prelude::*;
use kernmill::{Cast, Result};
use serde::Deserialize;

use super::inputs::{Inputs, Problem, Shapes};

/// About so many elements of each result are compared.
pub const SAMPLES: usize = 1000;

#[derive(Deserialize)]
pub struct Outcome {
    pub len: usize,
    pub samples: Vec<f64>,
}

/// An operation's result, of whatever type.
pub trait Output {
    fn evaluate(&self) -> Result<()>;

    fn outcome(&self) -> Result<Outcome>;
}

impl<T: Cast<Complex<f32>>> Output for Array<T> {
    fn evaluate(&self) -> Result<()> {
        eval(self)
    }

    fn outcome(&self) -> Result<Outcome> {
        eval(self)?;
        let samples = self.flatten().slice(Step(.., (self.len() / SAMPLES) as isize | 1)).cast().to_vec()?;
        Ok(Outcome { len: self.len(), samples: samples.iter().map(|z: &Complex<f32>| z.re.into()).collect() })
    }
}

#[derive(Clone, Copy)]
pub enum Compared {
    Elements,
    Norm,
}

pub struct Operation<T> {
    pub name: &'static str,
    pub problem: fn(&mut Shapes) -> Problem,
    pub ours: fn(&Inputs<T>) -> Box<dyn Output>,
    pub pytorch: &'static str,
    pub compared: Compared,
}

macro_rules! operations {
    ($shapes:ident, $x:ident, $y:ident, $i:ident, $n:ident; $($name:literal $($compared:ident)?: $problem:expr, $ours:expr, $pytorch:literal;)*) => {
        vec![$(Operation {
            name: $name,
            problem: |$shapes| $problem,
            ours: |#[allow(unused_variables)] &Inputs { x: ref $x, y: ref $y, i: ref $i, n: $n, .. }| Box::new($ours),
            pytorch: $pytorch,
            compared: [$(Compared::$compared,)? Compared::Elements][0],
        }),*]
    };
}

fn key() -> RandomKey {
    RandomKey::new(0)
}

fn layer_norm<T: Float>(x: &Array<T>) -> Array<T> {
    let x = x.cast::<f32>();
    let centred = &x - x.mean_axis(Keep(-1));
    (&centred * (centred.square().mean_axis(Keep(-1)) + 1e-5).sqrt().recip()).cast()
}

/// A batch of squares, whose side is `side` or as near as fits.
fn squares(shapes: &Shapes, side: usize) -> Problem {
    let side = side.min(shapes.len.isqrt());
    Problem::of([shapes.len / (side * side), side, side])
}

/// A batch of a large vocabulary's logits, or one very long row.
fn long_rows(shapes: &Shapes) -> Problem {
    let [rows, len, k] =
        shapes.choose([[shapes.len.div_ceil(1 << 18), 128_256, 50], [1, 4 * shapes.len, 10]]);
    Problem::of([rows, len]).with(k)
}

fn ragged_matrices(shapes: &mut Shapes) -> Problem {
    let side = shapes.len.isqrt() / 4;
    let [m, k, n] = shapes.choose([
        [side; 3],
        [16 * side, side / 8, side / 8],
        [side / 8, 16 * side, side / 8],
        [4 * side, side / 16, side],
    ]);
    let [m, k, n] = [m, k, n].map(|len| shapes.about(len));
    Problem::of([m, k]).and(|_, _| [k, n])
}

pub fn all<T: Float>() -> Vec<Operation<T>> {
    [elementwise(), reductions(), moves(), indexing(), along_axes(), products()]
        .into_iter()
        .flatten()
        .collect()
}

fn elementwise<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "add": s.pair(), x + y, "x + y";
        "add-row": s.matrix().and(|_, columns| [columns]), x + y, "x + y";
        "multiply-column": s.matrix().and(|rows, _| [rows, 1]), x * y, "x * y";
        "divide": s.matrix(), x / 3.0f32.cast::<T>(), "x / 3";
        "less": s.pair(), x.less(y).cast::<u8>(), "x < y";
        "select": s.pair(), x.less(y).select(x, T::ZERO), "torch.where(x < y, x, 0)";
        "cast": s.matrix(), x.cast::<f16>(), "x.half()";
        "clamp": s.matrix(), x.clamp(T::ZERO, T::ONE), "x.clamp(0, 1)";
        "relu": s.matrix(), x.relu(), "x.relu()";
        "sign": s.matrix(), x.sign(), "x.sign()";
        "exp": s.matrix(), x.exp(), "x.exp()";
        "ln": s.matrix(), (x.abs() + T::ONE).ln(), "(x.abs() + 1).log()";
        "sin": s.matrix(), x.sin(), "x.sin()";
        "tanh": s.matrix(), x.tanh(), "x.tanh()";
        "erf": s.matrix(), x.erf(), "x.erf()";
        "sigmoid": s.matrix(), x.sigmoid(), "x.sigmoid()";
        "gelu": s.matrix(), x.gelu(), "F.gelu(x)";
        "powf": s.pair(), x.abs().powf(y.abs()), "x.abs() ** y.abs()";
        "atan2": s.pair(), x.atan2(y), "x.atan2(y)";
        "logaddexp": s.pair(), x.logaddexp(y), "x.logaddexp(y)";
        "remainder": s.matrix(), x.remainder(0.375f32.cast::<T>()), "x % 0.375";
        "uniform" Norm: s.matrix(), Array::<T>::uniform(x.device(), x.shape(), key()), "torch.rand(x.shape, dtype=x.dtype, device=x.device)";
        "normal" Norm: s.matrix(), Array::<T>::normal(x.device(), x.shape(), key()), "torch.randn(x.shape, dtype=x.dtype, device=x.device)";
    }
}

fn reductions<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "sum": s.matrix(), x.sum(), "x.sum()";
        "sum-rows": s.matrix(), x.sum_axis(1), "x.sum(1)";
        "sum-columns": s.matrix(), x.sum_axis(0), "x.sum(0)";
        "mean-middle": Problem::of([s.about(16), s.len / 4096, s.about(s.choose([64, 2]))]), x.mean_axis(1), "x.mean(1)";
        "max-rows": s.matrix(), x.max_axis(1), "x.amax(1)";
        "min-columns": s.matrix(), x.min_axis(0), "x.amin(0)";
        "argmax-rows": s.matrix(), x.argmax_axis(1), "x.argmax(1)";
        "argmin-columns": s.matrix(), x.argmin_axis(0), "x.argmin(0)";
        "any": s.matrix(), x.greater(0.984375f32.cast::<T>()).any_axis(1).cast::<u8>(), "(x > 0.984375).any(1)";
        "variance-rows": s.matrix(), x.variance_axis(1), "x.var(1, correction=0)";
        "std-columns": s.matrix(), x.std_axis(0), "x.std(0, correction=0)";
        "nanmean": s.matrix(), x.nanmean_axis(1), "x.nanmean(1)";
        "vector_norm": s.matrix(), x.vector_norm_axis(2.0, 1), "torch.linalg.vector_norm(x, dim=1)";
        "matrix_norm": s.matrix(), x.matrix_norm(MatrixNorm::One), "torch.linalg.matrix_norm(x, 1)";
        "logsumexp": s.matrix(), x.logsumexp_axis(1), "x.logsumexp(1)";
        "softmax": s.matrix(), x.softmax(1), "x.softmax(1)";
        "softmax-vocabulary": Problem::of([s.len.div_ceil(50257), s.choose([50257, 32000])]), x.softmax(1), "x.softmax(1)";
        "softmax-columns": s.matrix(), x.softmax(0), "x.softmax(0)";
        "log_softmax": s.matrix(), x.log_softmax(1), "x.log_softmax(1)";
        "layer-norm": s.matrix(), layer_norm(x), "F.layer_norm(x, x.shape[1:])";
        "categorical" Norm: s.matrix(), x.categorical(1, key()), "(x - torch.empty_like(x).exponential_().log()).argmax(1)";
    }
}

fn moves<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "transpose": s.matrix(), x.transpose() + T::ONE, "(x.T + 1)";
        "permute": Problem::of([s.len / 4096, s.about(32), s.about(s.choose([32, 2]))]), x.permute([0, 2, 1]), "x.permute(0, 2, 1)";
        "flip": s.matrix(), x.flip(1), "x.flip(1)";
        "slice-step": s.matrix(), x.slice((.., Step(.., 2))), "x[:, ::2]";
        "concatenate": s.pair(), Array::concatenate(x.device(), [x, y], 1), "torch.cat([x, y], 1)";
        "concatenate-many": Problem::of([64, s.len / 4096, s.choose([64, 37])]).with(s.choose([1, 1, 0])),
            Array::concatenate(x.device(), (0..64).map(|k| x.slice(k)), n as isize), "torch.cat(x.unbind(), n)";
        "stack": s.pair(), Array::stack(x.device(), [x, y], -1), "torch.stack([x, y], -1)";
        "pad": s.matrix(), x.pad([(1, 1), (2, 2)], T::ONE), "F.pad(x, (2, 2, 1, 1), value=1)";
        "pad-reflect": s.matrix(), x.pad_with([(1, 1); 2], Padding::Reflect), "F.pad(x[None], (1, 1, 1, 1), 'reflect')";
        "slice_update": s.matrix(), x.slice_update(1, T::ONE), "x.select_scatter(torch.ones_like(x[1]), 0, 1)";
        "repeat": s.matrix(), x.repeat(3, 1), "x.repeat_interleave(3, 1)";
        "tile": s.matrix(), x.tile([2, 2]), "x.tile(2, 2)";
        "roll": s.matrix(), x.roll(1, 1), "x.roll(1, 1)";
        "diff": s.matrix(), x.diff(1, 1), "x.diff()";
        "triu": s.matrix(), x.triu(1), "x.triu(1)";
    }
}

fn indexing<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "take-rows": s.rows_at(|rows, _| [rows]), x.take(i, 0), "x.index_select(0, i)";
        "take-columns": s.rows_at(|rows, _| [rows]), x.transpose().take(i, 1), "x.T.index_select(1, i)";
        "gather": s.rows_at(|rows, columns| [rows, columns]), x.gather(i, 0), "x.gather(0, i)";
        "index": squares(s, 4096).indexed([s.len], s.len.isqrt().min(4096), s.choose([false, true])),
            x.slice(0).index([i, &i.flip(0)]), "x[0][i, i.flip(0)]";
        "scatter" Norm: s.scattered(), x.scatter(i, y, 0), "x.scatter(0, i, y)";
        "scatter_add": s.scattered(), x.scatter_add(i, y, 0), "x.float().scatter_add(0, i, y.float())";
        "scatter_max": s.scattered(), x.scatter_max(i, y, 0), "x.scatter_reduce(0, i, y, 'amax')";
        "add_at-rows": s.rows_at(|rows, _| [rows]), x.add_at([i], x), "x.float().index_add(0, i, x.float())";
        "bincount": s.scattered(), i.bincount(x.len()), "i.bincount(minlength=len(x))";
        "one_hot": Problem::of([1]).indexed([s.len / 100], 100, false), i.one_hot::<T>(100), "F.one_hot(i, 100)";
        "extract": s.pair(), x.extract(&x.less(y)), "x[x < y]";
        "searchsorted": s.scattered(), x.sort(0).searchsorted(y, Side::Left), "torch.searchsorted(x.sort().values, y)";
        "isin": s.scattered(), y.isin(x).cast::<u8>(), "torch.isin(y.float(), x.float())";
        "unique": s.scattered(), i.unique(), "i.unique()";
    }
}

fn along_axes<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "cumsum-rows": s.matrix(), x.cumsum(1), "x.cumsum(1)";
        "cumsum-columns": Problem::of([s.about(s.len.isqrt() / 2), s.about(s.len.isqrt() / s.choose([2, 16]))]), x.cumsum(0), "x.cumsum(0)";
        "cummax": s.matrix(), x.cummax(1), "x.cummax(1).values";
        "sort": s.matrix(), x.sort(1), "x.sort(1).values";
        "argsort-columns": s.matrix(), x.argsort(0), "x.argsort(dim=0, stable=True)";
        "top_k": s.matrix().with(2), x.top_k(n, 1).0, "x.topk(n, 1).values";
        "top_k-long": long_rows(s), x.top_k(n, 1).0, "x.topk(n, 1).values";
        "median": s.halved().matrix(), x.median_axis(1), "x.float().quantile(0.5, 1)";
        "permutation" Norm: Problem::of([s.about(s.len / s.choose([2, 64]))]), Array::permutation(x.device(), x.len(), key()), "torch.randperm(len(x), device=x.device)";
        "fft": Problem::of([s.len.div_ceil(4096), s.choose([1024, 1000, 1009, 96])]), x.cast::<f32>().fft(1), "torch.fft.fft(x.float())";
        "rfft2": squares(s, s.choose([4096, 224, 1000])), x.cast::<f32>().rfft2([1, 2]), "torch.fft.rfft2(x.float())";
    }
}

fn products<T: Float>() -> Vec<Operation<T>> {
    operations! { s, x, y, i, n;
        "matmul": ragged_matrices(s), x.matmul(y), "x @ y";
        "matmul-batch": s.products(s.choose([[64; 3], [100, 50, 70]])), x.matmul(y), "x @ y";
        "matmul-tiny": s.products(s.choose([[3; 3], [16; 3], [4, 4, 1], [8; 3]])), x.matmul(y), "x @ y";
        "matmul-points": Problem::of([s.len, s.choose([3, 4])]).and(|_, columns| [columns, columns]), x.matmul(y), "x @ y";
        "matmul-vector": s.matrix().and(|_, columns| [columns]), x.matmul(y), "x @ y";
        "vector-matmul": s.matrix().and(|rows, _| [rows]), y.matmul(x), "y @ x";
        "outer": Problem::of([s.about(s.len.isqrt())]).and(|len, _| [len]), x.outer(y), "x.outer(y)";
        "einsum": s.products([32; 3]), Array::einsum(x.device(), "bij,bkj,bkl->bil", [x, y, x]), "torch.einsum('bij,bkj,bkl->bil', x, y, x)";
    }
}
