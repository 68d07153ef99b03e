//! What `files/numpy_table.rs` cannot compare with NumPy: gradients, errors, random draws, and the kernels for large inputs.

use kernmill::ErrorKind::{Fault, InvalidArgument};
use kernmill::Result;
use kernmill::array::{INFER, MatrixNorm, Padding, Signed};
use kernmill::prelude::*;
use kernmill_testkit::arrays::{Sample, close, kernels, random, viewed};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, fails, has, unchecked};
use ndarray::{Array2, Axis, Ix3, s};

cases![
    each_has_its_gradient if can_check,
    ties_and_zero_norms_have_gradients,
    extreme_values_give_numpys_results,
    mistakes_name_their_cause,
    bad_elements_are_faults,
    einsum_chooses_a_cheap_order if unchecked,
    many_pieces_take_few_launches,
    small_matrices_multiply if unchecked,
    large_ragged_arrays_reach_their_edges if unchecked,
    a_gather_reads_through_a_view,
    crowded_scatters_keep_every_value if unchecked,
    crowded_sums_keep_their_range_and_special_values if unchecked,
    permutations_are_uniform,
    categories_come_as_often_as_their_weights if has(Feature::Int64),
];

async fn each_has_its_gradient(device: Device) -> Result<()> {
    type Row = (&'static str, fn(&Array<f64>, &Array<i32>) -> Array<f64>);
    let rows: [Row; 22] = [
        ("repeat and tile", |x, _| x.repeat(2, 0).tile([1, 3]).square()),
        ("roll and diff", |x, _| x.roll(2, 1).diff(1, 0).square()),
        ("meshgrid", |x, _| Array::meshgrid([x, &x.slice(0)]).iter().fold(x.sum(), |all, own| all * own)),
        ("pad_with", |x, _| x.pad_with([(5, 1), (0, 2)], Padding::Reflect).square()),
        ("logaddexp", |x, _| x.logaddexp(x.slice(0))),
        ("interp", |x, _| x.slice(0).interp(&x.slice(1).sort(0), &x.slice(2))),
        ("unique", |x, _| x.unique().square()),
        ("quantiles", |x, _| x.quantiles([0.3, 0.5], 1).square()),
        ("nanmedian", |x, _| x.greater(1.0).select(f64::NAN, x).nanmedian().square()),
        ("nanstd", |x, _| x.greater(1.0).select(f64::NAN, x).nanstd()),
        ("nanmax", |x, _| x.greater(1.0).select(f64::NAN, x).nanmax().square()),
        ("scatter", |x, i| x.scatter(i, x.sin().slice(..1), 1).square()),
        ("scatter_max", |x, i| x.scatter_max(i, x.sin() * 3.0, 1).square()),
        ("index", |x, i| x.index([&(i % 3), i]).square()),
        ("index_put", |x, i| x.index_put([&(i % 3), i], x.slice(0).cos()).square()),
        ("add_at", |x, i| x.add_at([&(i % 3), i], x.slice(0).cos()).square()),
        ("diag", |x, _| x.diag(1).diag(-1).matmul(&x.slice((.., ..4)).transpose()).trace()),
        ("triu", |x, _| x.triu(1) * x.tril(2)),
        ("vector_norm", |x, _| x.vector_norm_axis(2.0, 1) + x.vector_norm(3.0) + x.vector_norm(-2.0)),
        ("matrix_norm", |x, _| x.matrix_norm(MatrixNorm::One).square()),
        ("complex matmul", |x, _| Array::from_parts(x, x.sin()).matmul(&x.cast().transpose()).norm_sqr()),
        ("einsum", |x, _| Array::einsum(x.device(), "ij,kj,kk->ik", [x, x, &x.slice((.., ..3))])),
    ];
    let x = Array::from_ndarray(&device, &random::<f64>(&[3, 5], 1));
    let i = device.array(&[4, 0, 4, -2, 1], [1, 5]);
    for (name, function) in rows {
        has_gradients(&device, name, &x, |x| function(x, &i)).await;
    }
    Ok(())
}

async fn ties_and_zero_norms_have_gradients(device: Device) -> Result<()> {
    let x = device.array(&[3.0f32, 3.0, 1.0], [3]);
    let greatest = |x: &Array<f32>| {
        device.array(&[0.0], [1]).scatter_max(&device.array(&[0], [1]).repeat(3, 0), x, 0).sum()
    };
    assert_eq!(grad(&x, greatest).to_vec_async().await?, [0.5, 0.5, 0.0]);
    assert_eq!(grad(&(&x * 0.0), |x| x.vector_norm(2.0)).to_vec_async().await?, [0.0; 3]);
    let tiny = grad(&device.array(&[3e-30f32, 4e-30], [2]), |x| x.vector_norm(2.0));
    close("the gradient of a tiny norm", &tiny, &ndarray::arr1(&[0.6, 0.8]).into_dyn(), 8.0, 0.0).await
}

async fn extreme_values_give_numpys_results(device: Device) -> Result<()> {
    const INFINITY: f32 = f32::INFINITY;
    let of = |values: &[f32]| device.array(values, [values.len()]);
    let line = |x: f32, xs: [f32; 2]| of(&[x]).interp(&of(&xs), &of(&[1.0, 2.0]));
    let complex = device.array(&[Complex { re: INFINITY, im: 1.0 }, Complex { re: 1.0, im: 1.0 }], [2]);
    let rows: [(Array<f32>, &[f32]); 8] = [
        (line(0.0, [-2f32.powi(127), 2f32.powi(127)]), &[1.5]),
        (line(-1.0, [-INFINITY, 0.0]), &[2.0]),
        (line(1.0, [0.0, INFINITY]), &[1.0]),
        (grad(&of(&[2.0; 4]), |x| x.nanstd()), &[0.0; 4]),
        (grad(&of(&[2.0, f32::NAN]), |x| x.nanstd()), &[0.0; 2]),
        (grad(&of(&[0.0, 1.0]), |x| x.vector_norm(-1.0)), &[0.0; 2]),
        (grad(&of(&[2.0, f32::NAN, 4.0]), |x| x.median()), &[0.0, 1.0, 0.0]),
        (Array::einsum(&device, "i->", [&complex]).map(device_fn!(|z: Complex<f32>| z.im)), &[2.0]),
    ];
    for (row, (actual, expected)) in rows.into_iter().enumerate() {
        assert_eq!(actual.to_vec_async().await?, expected, "row {row}");
    }
    Ok(())
}

async fn mistakes_name_their_cause(device: Device) -> Result<()> {
    let x = Array::<f32>::ones(&device, [2, 3]);
    let einsum = |subscripts| Array::einsum(&device, subscripts, [&x, &x]);
    for (array, cause) in [
        (x.slice(Signed(-3)), "index -3 is not within the 2"),
        (x.slice((.., Signed(..=-5))), "0..=-5"),
        (x.reshape([INFER, 4]), "no one length"),
        (x.reshape([INFER, INFER]), "only one length"),
        (x.split(2, 1).remove(1), "2 equal parts"),
        (x.split_at([2, 1], 1).remove(2), "must not fall"),
        (x.tile([usize::MAX, 2]), "too many elements"),
        (x.slice(..0).pad_with([(1, 0), (0, 0)], Padding::Wrap), "no elements"),
        (x.quantile(1.5), "from 0 to 1"),
        (x.slice(0).triu(0), "two axes"),
        (x.interp(&x, &x), "one axis"),
        (x.index([&device.scalar(0); 3]), "indices for 3 axes"),
        (einsum("ij,jk"), "`j` has the lengths 3 and 2"),
        (einsum("ij"), "1 operands"),
        (einsum("ij,i"), "`i` does not name the axes of [2, 3]"),
        (einsum("ij,i1"), "`1` is not a letter"),
        (einsum("ij,ij->k"), "`k`"),
        (einsum("...j,ij->i"), "must have `...`"),
    ] {
        fails(array.check(), InvalidArgument, &[cause, "everyday.rs"]);
    }
    Ok(())
}

async fn bad_elements_are_faults(device: Device) -> Result<()> {
    let (i, x) = (device.array(&[1, -4], [2]), device.array(&[2.0f32, 1.0], [2]));
    let nan = &x * f32::NAN;
    for (array, cause) in [
        (i.pow(&i).cast(), "no power of -4"),
        (i.one_hot::<f32>(3), "none is -4"),
        (x.interp(&x, &x), "ascending order"),
        (x.outer(&x).index([&device.scalar(0), &i]), "axis 1 has no index -4"),
        (x.scatter(&i, 0.0, 0), "no index -4"),
        (nan.nanargmax().cast(), "every element is NaN"),
        (nan.categorical(0, RandomKey::new(0)).cast(), "must be finite"),
    ] {
        fails(array.to_vec_async().await, Fault, &[cause, "everyday.rs"]);
    }
    Ok(())
}

async fn einsum_chooses_a_cheap_order(device: Device) -> Result<()> {
    // From the left, this would make a matrix of 2^40 elements.
    let (long, wide) = (Array::<i32>::ones(&device, [1 << 20, 2]), Array::<i32>::ones(&device, [2, 1 << 20]));
    assert_eq!(
        Array::einsum(&device, "ab,bc,cd->ad", [&long, &wide, &long]).max().item_async().await?,
        1 << 21
    );
    let step = device.array(&[1, 1, 1, 0], [2, 2]);
    let chain = Array::einsum(&device, "ab,cd,ef,gh,ij,kl,bc,de,fg,hi,jk,lm->am", [&step; 12]);
    assert_eq!(chain.to_vec_async().await?, [233, 144, 144, 89]);
    Ok(())
}

async fn many_pieces_take_few_launches(device: Device) -> Result<()> {
    async fn joins<T: Sample>(device: &Device, shape: [usize; 2], axis: usize) -> Result<()> {
        let host = Vec::from_iter((0..21).map(|seed| random::<T>(&shape, seed)));
        let pieces = Vec::from_iter(
            host.iter().enumerate().map(|(k, piece)| viewed(device, piece, usize::from(k == 5))),
        );
        let joined = Array::concatenate(device, &pieces, axis as isize);
        assert!(kernels(&joined) <= 6);
        let views = Vec::from_iter(host.iter().map(|piece| piece.view()));
        close("concatenate", &joined, &ndarray::concatenate(Axis(axis), &views).unwrap(), 0.0, 0.0).await
    }
    joins::<f32>(&device, [300, 8], 1).await?;
    joins::<f32>(&device, [3, 1], 1).await?;
    joins::<u8>(&device, [7, 5], 0).await?;
    joins::<f16>(&device, [5, 6], 1).await
}

async fn small_matrices_multiply(device: Device) -> Result<()> {
    for (layout, [batch, m, k, n]) in
        [[2000, 3, 3, 3], [300, 8, 4, 8], [1, 6000, 3, 3], [70, 16, 16, 16], [1, 130, 1, 132]]
            .into_iter()
            .enumerate()
    {
        let [a, b] = [[batch, m, k], [batch, k, n]].map(|shape| random::<i32>(&shape, layout));
        let product = viewed(&device, &a, layout).cast::<f32>().matmul(&viewed(&device, &b, 0).cast());
        let [a, b] = [a, b].map(|side| side.into_dimensionality::<Ix3>().unwrap());
        let each: Vec<Array2<i32>> =
            (0..batch).map(|k| a.slice(s![k, .., ..]).dot(&b.slice(s![k, .., ..]))).collect();
        assert_eq!(product.cast::<i32>().to_vec_async().await?, Vec::from_iter(each.into_iter().flatten()));
    }
    Ok(())
}

async fn large_ragged_arrays_reach_their_edges(device: Device) -> Result<()> {
    for [batch, rows, columns] in [[1, 1, 1_048_579], [1, 1031, 1021], [3, 6, 60_001], [1, 1028, 1023]] {
        let len = batch * rows * columns;
        let x = device.array(&Vec::from_iter(0..len as u32), [batch, rows, columns]);
        let column = Array::arange(&device, 0, rows as u32, 1).reshape([rows, 1]);
        let flipped = |k: usize| k / columns * columns + columns - 1 - k % columns + k / columns % rows;
        let expected = Vec::from_iter((0..len).map(|k| flipped(k) as u32));
        assert!((x.flip(2) + column).to_vec_async().await? == expected, "{rows} by {columns}");
        let narrow = (&x + 1).cast::<u16>().to_vec_async().await?;
        assert!(narrow.into_iter().eq((1..=len).map(|k| k as u16)), "{rows} by {columns}");
    }
    let noise = |len: usize| Array::<f32>::uniform(&device, [len], RandomKey::new(1));
    assert!(noise(1_048_579).to_vec_async().await? == noise(1_048_580).to_vec_async().await?[..1_048_579]);
    Ok(())
}

async fn a_gather_reads_through_a_view(device: Device) -> Result<()> {
    let host = Array2::from_shape_fn([40, 30], |(row, column)| (100 * row + column) as i32);
    let x = device.array(&Vec::from_iter(host.iter().copied()), [40, 30]);
    let views = [
        (x.slice((3.., 1..)), host.slice(s![3.., 1..])),
        (x.flip(1).slice(Step(.., 2)), host.slice(s![..;2, ..;-1])),
        (x.flip(0), host.slice(s![..;-1, ..])),
        (x.transpose(), host.t()),
    ];
    for ((view, host), axis) in views.iter().flat_map(|pair| [(pair, 0), (pair, 1)]) {
        let last = host.shape()[axis] - 1;
        let expected = Vec::from_iter(host.select(ndarray::Axis(axis), &[5, last]).iter().copied());
        let taken = view.take(&device.array(&[5, -1], [2]), axis as isize);
        assert_eq!(taken.to_vec_async().await?, expected);
    }
    Ok(())
}

async fn crowded_scatters_keep_every_value(device: Device) -> Result<()> {
    let mut rng = Rng::new(0, 0);
    for len in [3, 5000] {
        let places = Vec::from_iter((0..40_000).map(|_| (rng.next_f32().powi(6) * len as f32) as u32));
        let values = Vec::from_iter((0..40_000).map(|_| (rng.next_u32() % 201) as i32 - 100));
        let (mut sums, mut greatest, mut last) = (vec![1; len], vec![1; len], vec![1; len]);
        for (&place, &value) in places.iter().zip(&values) {
            sums[place as usize] += value;
            greatest[place as usize] = greatest[place as usize].max(value);
            last[place as usize] = value;
        }
        let (ones, places, values) = (
            Array::<i32>::ones(&device, [len]),
            device.array(&places, [40_000]),
            device.array(&values, [40_000]),
        );
        assert_eq!(ones.scatter_add(&places, &values, 0).to_vec_async().await?, sums);
        assert_eq!(
            ones.cast::<f32>().scatter_add(&places, values.cast(), 0).cast::<i32>().to_vec_async().await?,
            sums
        );
        assert_eq!(ones.scatter_max(&places, &values, 0).to_vec_async().await?, greatest);
        let least = (-ones.cast::<f32>()).scatter_min(&places, -values.cast::<f32>(), 0);
        assert_eq!((-least).cast::<i32>().to_vec_async().await?, greatest);
        assert_eq!(ones.scatter(&places, &values, 0).to_vec_async().await?, last);
    }
    Ok(())
}

async fn crowded_sums_keep_their_range_and_special_values(device: Device) -> Result<()> {
    const INFINITY: f32 = f32::INFINITY;
    // Each place gets its first value once, and its second 4096 times.
    let given = [
        [1.0, 1e-6],
        [-3e33, 7e33],
        [0.0, -2e-36],
        [INFINITY, -1.0],
        [5.0, -INFINITY],
        [INFINITY, -INFINITY],
        [f32::NAN, 1.0],
        [-0.0, -0.0],
        [0.0, -0.0],
    ];
    let len = given.len() * 4097;
    let places = Vec::from_iter((0..len).map(|k| (k % given.len()) as u32));
    let values = Vec::from_iter((0..len).map(|k| given[k % given.len()][usize::from(k >= given.len())]));
    let base = Array::full(&device, [given.len()], -0.0f32);
    let sums = base.scatter_add(&device.array(&places, [len]), device.array(&values, [len]), 0);
    for (sum, [once, often]) in sums.to_vec_async().await?.into_iter().zip(given) {
        let expected = (f64::from(once) + 4096.0 * f64::from(often)) as f32;
        let is_right = match expected {
            _ if expected.is_nan() => sum.is_nan(),
            _ if expected.is_normal() => (sum / expected - 1.0).abs() < 1e-4,
            _ => sum.to_bits() == expected.to_bits(),
        };
        assert!(is_right, "{once} and {often} gave {sum}, not {expected}");
    }
    Ok(())
}

async fn permutations_are_uniform(device: Device) -> Result<()> {
    let order = Array::permutation(&device, 10_000, RandomKey::new(1)).to_vec_async().await?;
    let mut sorted = order.clone();
    sorted.sort();
    assert_eq!(sorted, Vec::from_iter(0..10_000));
    // A random order rises at half of its steps, with a standard deviation of 29.
    assert!(order.windows(2).filter(|pair| pair[0] < pair[1]).count().abs_diff(5000) < 150);
    let shuffled = Array::arange(&device, 0u32, 10_000, 1).shuffle(0, RandomKey::new(1));
    assert_eq!(shuffled.to_vec_async().await?, order);
    Ok(())
}

async fn categories_come_as_often_as_their_weights(device: Device) -> Result<()> {
    let weights = device.array(&[1.0f32, 0.0, 6.0, 3.0], [4]);
    let by_logits = (weights.ln() + 1000.0).broadcast_to([10_000, 4]).categorical(1, RandomKey::new(1));
    for draws in [by_logits, weights.multinomial(10_000, RandomKey::new(2))] {
        let counts = draws.bincount(4).to_vec_async().await?;
        assert_eq!(counts[1], 0);
        assert!(
            counts.iter().zip([1000, 0, 6000, 3000]).all(|(count, mean)| count.abs_diff(mean) < 200),
            "{counts:?}"
        );
    }
    Ok(())
}
