//! Matrix products, against a loop in `f64`.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::ops::{Gemm, Matrix};
use kernmill::prelude::*;
use kernmill_testkit::arrays::{LAYOUTS, Sample, close, kernels, random, viewed};
use kernmill_testkit::gradients::has_gradients;
use kernmill_testkit::{cases, fails, has, sweep, takes_full_sweeps, unchecked};
use ndarray::{ArrayD, Axis, Ix2};

cases![
    of_f32_in_every_layout,
    of_halves_and_integers,
    of_f64 if |device| takes_full_sweeps(device) && has(Feature::F64)(device),
    of_large_tiles if |device| takes_full_sweeps(device) && unchecked(device),
    known_products,
    special_values_stay_in_their_rows_and_columns,
    views_and_vectors_need_no_copies,
    what_follows_fuses_into_the_product,
    alpha_beta_and_strides,
    mistakes_name_the_sizes,
];

/// Each pair has batches of one rank.
const SHAPES: [[&[usize]; 2]; 8] = [
    [&[17, 33], &[33, 9]],
    [&[68, 20], &[20, 72]],
    [&[5, 1030], &[1030, 3]],
    [&[3, 8, 600], &[1, 600, 12]],
    [&[2, 1, 6, 5], &[1, 3, 5, 4]],
    [&[2, 70, 300], &[2, 300, 1]],
    [&[1, 45], &[45, 130]],
    [&[2, 3, 0], &[2, 0, 2]],
];

fn product(a: &ArrayD<f64>, b: &ArrayD<f64>) -> ArrayD<f64> {
    if a.ndim() == 2 {
        let [a, b] = [a, b].map(|side| side.view().into_dimensionality::<Ix2>().unwrap());
        return ndarray::Array2::from_shape_fn((a.nrows(), b.ncols()), |(i, j)| {
            a.row(i).iter().zip(b.column(j)).map(|(x, y)| x * y).sum()
        })
        .into_dyn();
    }
    let part = |side: &ArrayD<f64>, k: usize| side.index_axis(Axis(0), k % side.shape()[0]).to_owned();
    let parts =
        Vec::from_iter((0..a.shape()[0].max(b.shape()[0])).map(|k| product(&part(a, k), &part(b, k))));
    ndarray::stack(Axis(0), &Vec::from_iter(parts.iter().map(|part| part.view()))).unwrap()
}

async fn check<T: Number + Sample>(
    device: &Device,
    shapes: [&[usize]; 2],
    layouts: [usize; 2],
) -> Result<()> {
    let [a, b] = [0, 1].map(|side| random::<T>(shapes[side], side));
    let expected = product(&a.mapv(Number::cast), &b.mapv(Number::cast)).mapv(Number::cast::<T>);
    let (actual, inner) = (
        viewed(device, &a, layouts[0]).matmul(&viewed(device, &b, layouts[1])),
        a.shape()[a.ndim() - 1] as f64,
    );
    // A 16-bit result is rounded once.
    let (steps, scale) =
        if size_of::<T>() == 2 { (1.0, 1.0) } else { (inner.sqrt() + 2.0, 3.0 * inner.sqrt()) };
    close(&format!("{shapes:?} in the layouts {layouts:?}"), &actual, &expected, steps, scale).await
}

async fn of_f32_in_every_layout(device: Device) -> Result<()> {
    for (turn, shapes) in sweep(&device, SHAPES.into_iter().enumerate()) {
        for layouts in [[0, 0], [1, 1], [turn % LAYOUTS, (turn + 3) % LAYOUTS]] {
            check::<f32>(&device, shapes, layouts).await?;
        }
    }
    Ok(())
}

async fn of_halves_and_integers(device: Device) -> Result<()> {
    for shapes in sweep(&device, [SHAPES[5], SHAPES[1], SHAPES[2]]) {
        check::<f16>(&device, shapes, [0, 1]).await?;
        check::<bf16>(&device, shapes, [1, 0]).await?;
        check::<i32>(&device, shapes, [0, 0]).await?;
    }
    Ok(())
}

async fn of_f64(device: Device) -> Result<()> {
    for shapes in &SHAPES[..4] {
        check::<f64>(&device, *shapes, [0, 1]).await?;
    }
    let unequal: [[&[usize]; 2]; 4] =
        [[&[2, 3, 4], &[4, 5]], [&[3, 4], &[2, 4, 5]], [&[4], &[4, 5]], [&[4], &[4]]];
    for shapes in [0, 4, 6, 7].map(|k| SHAPES[k]).into_iter().chain(unequal) {
        let sides = [0, 1].map(|side| viewed(&device, &random::<f64>(shapes[side], side), side));
        has_gradients(&device, shapes, &sides, |[a, b]| a.matmul(b)).await;
    }
    Ok(())
}

async fn of_large_tiles(device: Device) -> Result<()> {
    check::<i32>(&device, [&[32, 131, 11], &[1, 11, 133]], [0, 0]).await?;
    check::<f32>(&device, [&[32, 132, 12], &[1, 12, 136]], [0, 0]).await
}

async fn known_products(device: Device) -> Result<()> {
    for n in [1, 15, 16, 17, if unchecked(&device) { 1000 } else { 70 }] {
        let a = random::<f32>(&[n, n], n);
        assert!(
            Array::from_ndarray(&device, &a).matmul(&Array::eye(&device, n)).to_ndarray_async().await? == a
        );
    }
    for (n, corners, total) in [(17, [12.0, -11.0, -11.0, 12.0], 24.0), (33, [0.0, -4.0, 6.0, -1.0], 6.0)] {
        let of = |element: fn(usize, usize) -> f32| {
            device.array(&Vec::from_iter((0..n * n).map(|k| element(k / n, k % n))), [n, n])
        };
        let c = of(|i, j| ((i + 2 * j) % 7) as f32 - 3.0).matmul(&of(|i, j| ((3 * i + j) % 5) as f32 - 2.0));
        assert_eq!(
            (c.slice([Step(.., n as isize - 1); 2]).to_vec_async().await?, c.sum().item_async().await?),
            (corners.into(), total)
        );
    }
    let many = Array::arange(&device, 0.0f32, 70_000.0, 1.0).reshape([70_000, 1, 1]);
    assert_eq!(
        many.matmul(&many).to_vec_async().await?,
        Vec::from_iter((0..70_000).map(|k| k as f32 * k as f32))
    );
    let none = Array::<f32>::ones(&device, [2, 0]);
    assert_eq!(none.matmul(&none.transpose()).to_vec_async().await?, [0.0; 4]);
    Ok(())
}

/// The zeros that fill a panel must not meet an infinity.
async fn special_values_stay_in_their_rows_and_columns(device: Device) -> Result<()> {
    let a = device.array(&[1.0, 1.0, f32::INFINITY, 1.0, 2.0, 3.0], [2, 3]);
    let b = device.array(&[1.0, 1.0, 1.0, 1.0, 1.0, f32::NAN], [3, 2]);
    assert_eq!(format!("{:?}", a.matmul(&b).to_vec_async().await?), "[inf, NaN, 6.0, NaN]");
    Ok(())
}

async fn views_and_vectors_need_no_copies(device: Device) -> Result<()> {
    let x = Array::from_ndarray(&device, &random::<f32>(&[4, 20, 30], 0));
    assert_eq!(kernels(&x.slice((1.., 2.., Step(.., 2))).swap_axes(1, 2).matmul(&x.slice((0, 2..)))), 1);
    let (matrix, vector) = (x.slice(0), x.slice((0, 0)));
    assert_eq!(kernels(&(matrix.exp().matmul(&vector) + 1.0).relu()), 1);
    assert_eq!(
        [
            matrix.matmul(&vector).shape(),
            vector.matmul(&matrix.transpose()).shape(),
            vector.matmul(&vector).shape()
        ],
        [&[20][..], &[20], &[]]
    );
    Ok(())
}

async fn what_follows_fuses_into_the_product(device: Device) -> Result<()> {
    let [x, w, bias, other] =
        [&[3, 9, 20][..], &[20, 12], &[12], &[3, 9, 12]].map(|shape| random::<i32>(shape, shape.len()));
    let exact = product(&x.mapv(f64::from), &w.mapv(f64::from).insert_axis(Axis(0))).mapv(|sum| sum as i32);
    let [x, w, on_device, beside] = [&x, &w, &bias, &other].map(|host| Array::from_ndarray(&device, host));
    let reversed = exact.slice(ndarray::s![.., .., ..;-1]).into_dyn();
    for (launches, actual, expected) in [
        (1, (x.matmul(&w) + &on_device).relu(), (&exact + &bias).mapv(|x| x.max(0))),
        (1, 3 - x.matmul(&w).square() * &beside, 3 - &exact * &exact * &other),
        (
            1,
            x.matmul(&w) - beside.slice((.., .., ..1)),
            &exact - &other.slice(ndarray::s![.., .., ..1]).into_dyn(),
        ),
        (2, x.matmul(&w) + x.matmul(&w), 2 * &exact),
        (1, x.matmul(&w) + &on_device + &beside, &exact + &bias + &other),
        (2, x.matmul(&w).slice((.., .., Step(.., -1))) + 1, &reversed + 1),
        (
            2,
            x.matmul(&w).cast::<f32>().cast::<u32>().cast::<i32>().sum_axis(0),
            exact.mapv(|x| x.max(0)).sum_axis(Axis(0)),
        ),
    ] {
        assert_eq!((kernels(&actual), actual.to_ndarray_async().await?), (launches, expected));
    }
    // What is needed again is computed once more, and then kept.
    let kept = x.matmul(&w);
    assert_eq!([1, 2, 3].map(|factor| kernels(&(&kept * factor))), [1, 2, 1]);
    assert_eq!(kept.to_ndarray_async().await?, exact);
    Ok(())
}

async fn alpha_beta_and_strides(device: Device) -> Result<()> {
    let (a, nan) = (device.upload(&[9.0f32, 1.0, 2.0, 9.0, 3.0, 4.0])?, f32::NAN);
    let (shifted, mut c) = (a.slice(1..), device.upload(&[nan, 7.0, nan, nan, 7.0, nan])?);
    let a = Matrix::new(&shifted, [2, 2]).strides([3, 1]);
    Gemm::new(a, a).launch(Matrix::new_mut(&mut c, [2, 2]).strides([3, 2]))?;
    assert_eq!(c.read_async().await?, [7.0, 7.0, 10.0, 15.0, 7.0, 22.0]);
    Gemm::new(a, a.transposed())
        .alpha(2.0)
        .beta(-1.0)
        .launch(Matrix::new_mut(&mut c, [2, 2]).strides([2, 3]))?;
    assert_eq!(c.read_async().await?, [3.0, 7.0, 12.0, 7.0, 7.0, 28.0]);
    Gemm::new(Matrix::new(&shifted, [2, 0]), Matrix::new(&shifted, [0, 3]))
        .beta(2.0)
        .launch(Matrix::new_mut(&mut c, [2, 3]))?;
    assert_eq!(c.read_async().await?, [6.0, 14.0, 24.0, 14.0, 14.0, 56.0]);
    Ok(())
}

async fn mistakes_name_the_sizes(device: Device) -> Result<()> {
    let of = |shape: &[usize]| Array::<f32>::ones(&device, shape);
    fails(
        of(&[3, 4]).matmul(&of(&[5, 2])).check(),
        InvalidArgument,
        &["matmul: [3, 4] and [5, 2]: the inner sizes 4 and 5", "matmul.rs"],
    );
    fails(of(&[2, 3, 3]).matmul(&of(&[4, 3, 3])).check(), InvalidArgument, &["2 and 4 do not broadcast"]);
    fails(of(&[]).matmul(&of(&[1])).check(), InvalidArgument, &["at least one axis"]);

    let (x, mut c) = (device.zeros::<f32>(6)?, device.upload(&[5.0f32; 6])?);
    let (a, b) = (Matrix::new(&x, [2, 3]), Matrix::new(&x, [3, 2]));
    let mut with = |a, b, strides| Gemm::new(a, b).launch(Matrix::new_mut(&mut c, [2, 2]).strides(strides));
    fails(
        with(a, a, [2, 1]),
        InvalidArgument,
        &["gemm: [2, 3] by [2, 3] into [2, 2]: the inner sizes 3 and 2", "matmul.rs"],
    );
    fails(with(b, a, [2, 1]), InvalidArgument, &["must be 3 by 3"]);
    fails(with(a.strides([4, 1]), b, [2, 1]), InvalidArgument, &["`a` leaves its slice of 6"]);
    fails(with(a, b.strides([usize::MAX, 2]), [2, 1]), InvalidArgument, &["`b` leaves"]);
    fails(with(a.batch(2, 0), b, [2, 1]), InvalidArgument, &["batch"]);
    fails(with(a, b, [1, 1]), InvalidArgument, &["two elements one place"]);
    assert_eq!(c.read_async().await?, [5.0; 6]);
    Ok(())
}
