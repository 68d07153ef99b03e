//! Array operations, each beside the NumPy that must give the same. `with_numpy.py` has the inputs.

use kernmill::Result;
use kernmill::array::{Archive, ArchiveWriter, INFER, MatrixNorm, Padding, Signed};
use kernmill::prelude::*;

/// Each result is named with the NumPy that should give it.
pub fn operations(device: &Device, inputs: &mut Archive) -> Result<ArchiveWriter> {
    let [x, y, s] = ["x", "y", "s"].map(|name| inputs.load::<f32>(device, name).unwrap());
    let [i, j, k] = ["i", "j", "k"].map(|name| inputs.load::<i32>(device, name).unwrap());
    let (x, y, s, t, i, j, k) = (&x, &y, &s, &s.expand_dims(1), &i, &j, &k);
    let [n, v] = ["n", "v"].map(|name| inputs.load::<f32>(device, name).unwrap());
    let (z, unique) = (Array::from_parts(x, y), i.unique_all());
    let mut results = ArchiveWriter::new();
    macro_rules! results {
        ($($ours:expr => $theirs:literal;)*) => { $(results = results.add($theirs.replace('/', "÷"), &$ours);)* };
    }
    results! {
        (x + y) * x / (y - 0.5) => "(x + y) * x / (y - 0.5)";
        s.maximum(t) => "maximum(s, t)";
        s.minimum(t) => "minimum(s, t)";
        s.fmax(t) => "fmax(s, t)";
        s.fmin(t) => "fmin(s, t)";
        s.clamp(-1.0, 1.0) => "clip(s, -1, 1)";
        s.round_ties_even() => "round(s)";
        s.abs() => "abs(s)";
        s.is_nan() | s.is_infinite() => "~isfinite(s)";
        s.powf(t) => "s ** t";
        s.atan2(t) => "arctan2(s, t)";
        s % t => "fmod(s, t)";
        x.remainder(y) => "x % y";
        x.floor_divide(y) => "x // y";
        i.remainder(j) => "i % j";
        i.floor_divide(j) => "i // j";
        (i << 2) ^ !j & (i >> 1) => "(i << 2) ^ ~j & (i >> 1)";
        x.less(y).select(x, 0.0) => "where(x < y, x, 0)";
        (x * 9.0).cast::<i16>() => "(x * 9).astype(int16)";
        x.cast::<f16>() => "x.astype(float16)";
        x.transpose().reshape([7, 30]) => "x.T.reshape(7, 30)";
        x.permute([1, -1, 0]) => "permute_dims(x, (1, -1, 0))";
        x.slice((1.., Step(1..6, -2), 3)) => "x[1:, 5:0:-2, 3]";
        x.flip([0, 2]) => "flip(x, (0, 2))";
        y.expand_dims(0).broadcast_to([2, 6, 3]) => "broadcast_to(y[None], (2, 6, 3))";
        Array::concatenate(device, [x.clone(), x.exp()], 1) => "concatenate([x, exp(x)], 1)";
        Array::stack(device, [y, &-y], 1) => "stack([y, -y], 1)";
        y.pad([(1, 0), (2, 3)], 9.0) => "pad(y, [(1, 0), (2, 3)], constant_values=9)";
        x.take(k, 1) => "take(x, k, 1)";
        x.gather(k, -1) => "take_along_axis(x, k, -1)";
        x.scatter_add(k, 1.5, 2) => "at(add, x, k, 1.5)";
        x.sum_axis([0, 2]) => "x.sum((0, 2))";
        i.sum_axis(Keep(1)) => "i.sum(1, int32, keepdims=True)";
        x.product_axis(0) => "x.prod(0)";
        x.mean() => "x.mean()";
        x.sample_variance_axis(1) => "x.var(1, ddof=1)";
        x.std() => "x.std()";
        s.maximum(t).min_axis(0) => "maximum(s, t).min(0)";
        x.argmax_axis(1) => "x.argmax(1).astype(uint32)";
        i.argmin() => "i.argmin().astype(uint32)";
        x.less(y).any_axis(2) => "(x < y).any(2)";
        x.matmul(&x.slice(0).transpose()) => "x @ x[0].T";
        y.flatten().matmul(x) => "y.ravel() @ x";
        i.transpose().matmul(j) => "i.T @ j";
        x.softmax(1) => "exp(x) / exp(x).sum(1, keepdims=True)";
        x.logsumexp_axis(0) => "logaddexp.reduce(x, 0)";
        Array::arange(device, -3.0f32, 1.1, 0.3) => "arange(-3, 1.1, 0.3, float32)";
        Array::linspace(device, -1.0f32, 8.0, 13) => "linspace(-1, 8, 13, dtype=float32)";
        Array::<i8>::eye(device, 3) => "eye(3, dtype=int8)";

        x.slice((Signed(-2..), Signed(-1), Signed(Step(..-2, 2)))) => "x[-2:, -1, :-2:2]";
        x.slice_update((.., Signed(..=-5)), 0.0) => "concatenate([0 * x[:, :2], x[:, 2:]], 1)";
        x.reshape([3, INFER, 5]) => "x.reshape(3, -1, 5)";
        x.repeat(3, 1) => "repeat(x, 3, 1)";
        x.repeat_each(&device.array(&[2, 0, 1, 0, 3], [5]), 0) => "repeat(x, [2, 0, 1, 0, 3], 0)";
        y.tile([2, 1, 3]) => "tile(y, (2, 1, 3))";
        x.tile([2]) => "tile(x, 2)";
        x.roll(-9, 2) => "roll(x, -9, 2)";
        x.fftshift(..) => "fft.fftshift(x)";
        x.ifftshift([0, 1]) => "fft.ifftshift(x, (0, 1))";
        Array::<f32>::fftfreq(device, 7, 0.25) => "fft.fftfreq(7, 0.25).astype(float32)";
        Array::<f32>::rfftfreq(device, 8, 3.0) => "fft.rfftfreq(8, 3).astype(float32)";
        x.split(3, 1)[2] => "split(x, 3, 1)[2]";
        x.array_split(3, -1)[1] => "array_split(x, 3, -1)[1]";
        x.split_at([1, 1, 4], 0)[2] => "split(x, [1, 1, 4])[2]";
        Array::stack(device, Array::meshgrid([y, s]), 0) => "stack(meshgrid(y, s, indexing='ij'))";
        x.pad_with([(0, 1), (2, 0), (9, 20)], Padding::Edge) => "pad(x, [(0, 1), (2, 0), (9, 20)], 'edge')";
        x.pad_with([(0, 1), (2, 0), (9, 20)], Padding::Reflect) => "pad(x, [(0, 1), (2, 0), (9, 20)], 'reflect')";
        y.pad_with([(13, 8), (2, 3)], Padding::Reflect) => "pad(y, [(13, 8), (2, 3)], 'reflect')";
        y.pad_with([(13, 8), (2, 3)], Padding::Symmetric) => "pad(y, [(13, 8), (2, 3)], 'symmetric')";
        y.pad_with([(13, 8), (2, 3)], Padding::Wrap) => "pad(y, [(13, 8), (2, 3)], 'wrap')";
        x.diff(2, 1) => "diff(x, 2, 1)";
        i.diff(9, 0) => "diff(i, 9, 0)";
        s.sign() => "sign(s)";
        i.sign() => "sign(i)";
        i.pow(j.abs()) => "i ** abs(j)";
        s.logaddexp(t) => "logaddexp(s, t)";
        s.nan_to_num() => "nan_to_num(s)";
        (k + 6).one_hot::<u8>(12) => "eye(12, dtype=uint8)[k + 6]";
        i.isin(j) => "isin(i, j)";
        s.isin(&s.slice(2..)) => "isin(s, s[2:])";
        x.interp(&y.flatten().sort(0), &y.flatten()) => "interp(x, sort(y.ravel()), y.ravel()).astype(float32)";
        s.interp(&device.array(&[-1.0, 0.0, 0.0, 3.0], [4]), &s.slice(..4)) => "interp(s, [-1, 0, 0, 3], s[:4]).astype(float32)";
        n.round_ties_even().unique() => "unique(round(n))";
        unique.values => "unique_all(i).values";
        unique.indices => "unique_all(i).indices.astype(uint32)";
        unique.inverse_indices => "unique_all(i).inverse_indices.astype(uint32)";
        unique.counts => "unique_all(i).counts.astype(uint32)";

        x.median() => "median(x)";
        n.median_axis(Keep(2)) => "median(n, 2, keepdims=True)";
        s.maximum(t).slice((.., ..6)).median_axis(1) => "median(maximum(s, t)[:, :6], 1)";
        x.quantile(0.37) => "quantile(x, 0.37)";
        x.quantiles([0.0, 0.1, 1.0], [0, 2]) => "quantile(x, [0, 0.1, 1], (0, 2)).astype(float32)";
        n.nanmedian_axis(2) => "nanmedian(n, 2)";
        n.nanquantile_axis(0.8, 1) => "nanquantile(n, 0.8, 1)";
        n.nansum_axis(2) => "nansum(n, 2)";
        n.nanprod_axis(2) => "nanprod(n, 2)";
        n.nanmean_axis(2) => "nanmean(n, 2)";
        n.nanvar_axis(2) => "nanvar(n, 2)";
        n.nanstd() => "nanstd(n)";
        n.nanmax_axis(2) => "nanmax(n, 2)";
        n.nanmin_axis(Keep(2)) => "nanmin(n, 2, keepdims=True)";
        n.nanargmax_axis([0, 1]) => "nanargmax(n.reshape(30, 7), 0).astype(uint32)";
        n.nanargmin() => "nanargmin(n).astype(uint32)";
        n.nancumsum(1) => "nancumsum(n, 1)";
        n.nancumprod(0) => "nancumprod(n, 0)";

        x.scatter(k, &v, 2) => "put(x, k, v)";
        n.scatter_min(k, &v, 2) => "at(minimum, n, k, v)";
        x.scatter_max(k, v.greater(1.0).select(f32::NAN, &v), 2) => "at(maximum, x, k, where(v > 1, nan, v))";
        x.index([&(i % 5), &(j % 6).slice(0)]) => "x[fmod(i, 5), fmod(j, 6)[0]]";
        x.index_put([&(i % 5), &(j % 6)], x.slice((0, 0))) => "assign(x, (fmod(i, 5), fmod(j, 6)), x[0, 0])";
        i.add_at([&(j % 4), &(i % 5)], j) => "add_to(i, (fmod(j, 4), fmod(i, 5)), j)";

        y.outer(s) => "outer(y, s)";
        x.diagonal(2) => "linalg.diagonal(x, offset=2)";
        i.diag(-1) => "diag(i, -1)";
        y.flatten().diag(-2) => "diag(y.ravel(), -2)";
        x.trace() => "linalg.trace(x)";
        n.triu(1) => "triu(n, 1)";
        i.tril(-1) => "tril(i, -1)";
        x.vector_norm(2.0) => "linalg.vector_norm(x)";
        x.vector_norm_axis(3.0, Keep(1)) => "linalg.vector_norm(x, axis=1, keepdims=True, ord=3)";
        s.maximum(t).vector_norm_axis(-1.0, 0) => "linalg.vector_norm(maximum(s, t), axis=0, ord=-1)";
        x.vector_norm_axis(f64::NEG_INFINITY, 0) => "linalg.vector_norm(x, axis=0, ord=-inf)";
        s.vector_norm(0.0) => "linalg.vector_norm(s, ord=0)";
        x.matrix_norm(MatrixNorm::Frobenius) => "linalg.matrix_norm(x)";
        x.matrix_norm(MatrixNorm::One) => "linalg.matrix_norm(x, ord=1)";
        x.matrix_norm(MatrixNorm::Infinity) => "linalg.matrix_norm(x, ord=inf)";
        z.matmul(&z.slice(0).transpose()) => "(x + 1j * y) @ (x + 1j * y)[0].T";
        i.greater(3).matmul(&j.less(0).transpose()) => "(i > 3) @ (j < 0).T";
        Array::einsum(device, "abc,bd,adc->ca", [x, y, &x.slice((.., ..1))]) => "einsum('abc,bd,adc->ca', x, y, x[:, :1])";
        Array::einsum(device, "...ii->...i", [x.slice((.., .., ..6))]) => "einsum('...ii->...i', x[:, :, :6])";
        Array::einsum(device, "cB, aB", [i, j]) => "einsum('cB, aB', i, j)";
        Array::einsum(device, "ij,kl->", [i, j]) => "einsum('ij,kl->', i, j)";
        Array::einsum(device, "a...,...->a...", [x, y]) => "einsum('a...,...->a...', x, y)";
        Array::einsum(device, "abc,abd->dc", [&z, &z.conj()]) => "einsum('abc,abd->dc', x + 1j * y, x - 1j * y)";
    }
    Ok(results)
}
