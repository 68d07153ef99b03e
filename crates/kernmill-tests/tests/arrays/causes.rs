//! Whatever goes wrong, the message has the first cause and the caller's line, and no line of the library.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernmill::Result;
use kernmill::ops::{self, Gemm, Matrix, Mode, Order, Scan, Side};
use kernmill::prelude::*;
use kernmill::train::{cross_entropy, mean_squared_error};
use kernmill_testkit::{cases, unchecked};

cases![
    asking_for_the_shape_of_an_error_shows_it,
    every_operation_passes_an_error_on,
    faults_name_the_operations_line,
    overflows_name_the_operations_line if |device| !unchecked(device),
    refusals_name_the_callers_line,
];

#[track_caller]
fn names_line<T>(result: Result<T>, line: u32) {
    let Err(error) = result else { panic!("line {line} has no error") };
    let message = error.to_string();
    let lines = Vec::from_iter(message.split(['(', ' ']).filter(|word| word.contains(".rs:")));
    assert!(
        lines.iter().any(|own| own.starts_with(&format!("{}:{line}:", file!()))),
        "line {line}: {message}"
    );
    assert!(lines.iter().all(|own| own.starts_with(file!())), "line {line}: {message}");
}

/// An array is read on another line than that which made it, and which its error must name.
macro_rules! blamed {
    ($array:expr) => {
        names_line(read($array).await, line!())
    };
}

async fn read<T: Element>(array: Array<T>) -> Result<Vec<T>> {
    array.to_vec_async().await
}

async fn asking_for_the_shape_of_an_error_shows_it(device: Device) -> Result<()> {
    let bad = Array::<f32>::ones(&device, [2, 8]).matmul(&Array::ones(&device, [4, 8])).exp();
    let questions: [&dyn Fn() -> usize; 4] =
        [&|| bad.shape()[0], &|| bad.rank(), &|| bad.len(), &|| bad.is_empty().into()];
    for question in questions {
        let panic = catch_unwind(AssertUnwindSafe(question)).unwrap_err();
        let message: &String = panic.downcast_ref().unwrap();
        assert!(message.contains("matmul: [2, 8] and [4, 8]") && message.contains(file!()), "{message}");
    }
    Ok(())
}

/// None of them may ask for its shape in the caller's name.
async fn every_operation_passes_an_error_on(device: Device) -> Result<()> {
    let good = Array::<f32>::ones(&device, [2]);
    let bad = good.reshape([3]);
    let (mask, places, complex) = (bad.less(0.0), bad.cast::<u32>(), bad.cast::<Complex<f32>>());
    macro_rules! checked {
        ($($array:expr),* $(,)?) => { [$((stringify!($array), $array.check())),*] };
    }
    let results = checked![
        &bad + 1.0,
        1.0 / &bad,
        -&bad,
        &good * &bad,
        bad.abs(),
        bad.clamp(0.0, 1.0),
        mask.select(1, 2),
        bad.flatten(),
        bad.transpose(),
        bad.permute([0]),
        bad.swap_axes(0, 0),
        bad.broadcast_to([1]),
        bad.slice(..),
        bad.slice_axis(0, ..),
        bad.flip(0),
        bad.squeeze(),
        bad.squeeze_axis(0),
        bad.expand_dims(0),
        bad.pad([(1, 1)], 0.0),
        bad.slice_update(0, 1.0),
        good.slice_update(0, &bad),
        Array::concatenate(&device, [&good, &bad], 0),
        Array::stack(&device, [&bad], 0),
        bad.take(&places, 0),
        good.gather(&places, 0),
        good.scatter_add(&places, &bad, 0),
        places.sum(),
        places.product(),
        bad.std(),
        bad.max(),
        bad.argmin(),
        mask.any(),
        bad.logsumexp(),
        bad.softmax(0),
        bad.reduce(0.0, device_fn!(f32::max)),
        bad.matmul(&good),
        good.matmul(&bad),
        places.cumsum(0),
        places.cumprod(0),
        bad.cummax(0),
        bad.scan(0, Scan::sum()),
        bad.sort(0),
        bad.argsort(0),
        bad.top_k(1, 0).0,
        good.sort_with_values(&bad, 0, Order::Ascending).1,
        bad.searchsorted(&good, Side::Left),
        good.searchsorted(&bad, Side::Left),
        bad.histogram(&good),
        good.histogram(&bad),
        places.bincount(2),
        bad.fft(0),
        bad.rfft(0),
        complex.irfft(2, 0),
        bad.convolve(&good, 0, Mode::Full),
        good.correlate(&bad, 0, Mode::Full),
        bad.compress_async(&mask, 0).await,
        good.extract_async(&mask).await,
        bad.nonzero_async().await,
        bad.to_device_async(&device).await,
        Array::<f32>::custom("mine", &bad, [1], |_, _| Ok(())),
        cross_entropy(&bad, &places),
        mean_squared_error(&good, &bad),
        grad(&bad, |x| x.sum()),
        grad(&good, |x| (x + &bad).sum()),
        compile(|x: Array<f32>| x.sum())(bad.clone()),
    ];
    let reads = [
        ("item", bad.item_async().await.map(drop)),
        ("to_string", bad.to_string_async().await.map(drop)),
        ("allclose", bad.allclose_async(0.0, 0.0, 0.0).await.map(drop)),
        ("allclose", good.allclose_async(&bad, 0.0, 0.0).await.map(drop)),
        ("to_ndarray", bad.to_ndarray_async().await.map(drop)),
        ("into_buffer", bad.clone().into_buffer().map(drop)),
    ];
    for (what, result) in results.into_iter().chain(reads) {
        assert!(result.is_err_and(|error| error.to_string().contains("reshape: [2]")), "{what}");
    }
    Ok(())
}

async fn faults_name_the_operations_line(device: Device) -> Result<()> {
    let (x, falling) = (device.array(&[i32::MAX, 9], [2]), device.array(&[4, 2, 0], [3]));
    blamed!(x.histogram(&falling));
    blamed!(x.bincount(3));
    blamed!(x.sum());
    blamed!(x.product_axis(0));
    blamed!(x.cumsum(0));
    blamed!(x.floor_divide(0));
    blamed!(x.take(&x, 0));
    blamed!(cross_entropy(&Array::<f32>::ones(&device, [2, 3]), &x));
    blamed!(compile(|x: Array<i32>| x.cumsum(0))(x.clone()));

    let mut counts = device.zeros(2)?;
    names_line(ops::bincount(&x.buffer()?, &mut counts).and(counts.read_async().await), line!());
    let (mut counts, edges) = (device.zeros(2)?, falling.buffer()?);
    names_line(ops::histogram(&x.buffer()?, &edges, &mut counts).and(counts.read_async().await), line!());
    Ok(())
}

async fn overflows_name_the_operations_line(device: Device) -> Result<()> {
    let x = device.array(&[i32::MIN, i32::MAX, i32::MAX, i32::MAX], [2, 2]);
    blamed!(&x + 1);
    blamed!(&x - 1);
    blamed!(2 * &x);
    blamed!(&x << 32);
    blamed!(&x >> -1);
    blamed!(-&x);
    blamed!(x.abs());
    blamed!(x.square());
    blamed!(x.matmul(&x));
    blamed!(x.matmul(&x.slice(0)));
    blamed!(x.slice(1).matmul(&Array::ones(&device, [2])));
    let (elements, mut out) = (x.buffer()?, device.zeros(4)?);
    let gemm = Gemm::new(Matrix::new(&elements, [2, 2]), Matrix::new(&elements, [2, 2]));
    names_line(gemm.launch(Matrix::new_mut(&mut out, [2, 2])).and(out.read_async().await), line!());
    Ok(())
}

async fn refusals_name_the_callers_line(device: Device) -> Result<()> {
    let x = Array::<f32>::ones(&device, [2]);
    names_line(x.broadcast_to([1 << 20, 1 << 20, 2]).to_vec_async().await, line!());
    names_line(device.zeros(1)?.fill([1u64; 5000]), line!());
    names_line(compile(|x: Array<f32>| (x.to_string(), x).1)(x.clone()).check(), line!());

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.npz");
    _ = grad(&x, |x| {
        names_line(x.save(&path), line!());
        names_line(kernmill::train::save(x, &path), line!());
        x.sum()
    });
    Ok(())
}
