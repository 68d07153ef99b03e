//! Bad arguments and faults.

use kernmill::ErrorKind::{Fault, InvalidArgument};
use kernmill::Result;
use kernmill::ops::{self, Convolution, Fft, Mode, Order, Scan, Side, Sort};
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails, marked, sweep};

cases![
    slices_of_the_wrong_length_are_refused_and_left_alone,
    arrays_carry_a_bad_axis_or_shape_with_its_line,
    values_without_a_bin_and_falling_edges_are_faults,
    a_spoiled_input_spoils_each_result,
];

async fn slices_of_the_wrong_length_are_refused_and_left_alone(device: Device) -> Result<()> {
    let (x, mut out, mut indices) = (device.zeros::<f32>(6)?, device.upload(&[7.0; 5])?, device.zeros(5)?);
    let (complex, mut spectrum, mask) =
        (device.zeros::<Complex<f32>>(6)?, device.zeros(5)?, device.zeros(6)?);
    let (sort, mut count, elsewhere) =
        (Sort::default(), device.zeros(1)?, Device::open_async("cpu").await?.zeros(5)?);
    let refusals = [
        (Scan::sum().launch(&x, &mut out), "scan: `out` must have 6 elements, and has 5"),
        (Scan::sum().row_len(2).launch_in_place(&mut out), "5 elements are not whole rows of 2"),
        (Scan::sum().row_len(0).launch_in_place(&mut out), "rows of 0"),
        (Scan::sum().launch(&x.slice(2..7), &mut out), "2..7"),
        (Scan::sum().launch(&elsewhere, &mut out), "another device"),
        (sort.keys(&x, &mut out), "sort: `sorted` must have 6"),
        (sort.row_len(3).keys(&x.slice(..5), &mut out), "rows of 3"),
        (sort.with_values(&x.slice(..5), &complex, &mut out, &mut spectrum), "`values` must have 5"),
        (sort.with_indices(&x.slice(..5), &mut out, &mut count), "`indices` must have 5"),
        (sort.row_len(3).top_k(&x, 5, &mut out, &mut indices), "k is 5, but a row has only 3"),
        (sort.top_k(&x, 4, &mut out, &mut indices), "`sorted` must have 4"),
        (ops::compress(&x, &mask, &mut out, &mut count), "compress: `out` must have 6"),
        (ops::nonzero(&mask.slice(..5), &mut indices, &mut count.slice_mut(..0)), "`count` must have 1"),
        (ops::searchsorted(&x, &x, Side::Left, &mut indices), "`out` must have 6"),
        (ops::histogram(&x, &x.slice(..3), &mut indices), "`counts` must have 2"),
        (ops::histogram(&x, &x.slice(..0), &mut indices), "needs an edge"),
        (Fft::new([6]).forward(&complex, &mut spectrum), "fft: `out` must have 6"),
        (Fft::new([2, 2]).inverse(&complex, &mut spectrum), "6 elements are not a batch of [2, 2]"),
        (Fft::new([usize::MAX, 2]).inverse(&complex, &mut spectrum), "not a batch"),
        (Fft::new([]).forward(&complex, &mut spectrum), "must have an axis"),
        (Fft::new([6]).forward_real(&x, &mut spectrum), "rfft: `out` must have 4"),
        (Fft::new([5]).inverse_real(&complex, &mut out), "irfft: `x` must have 3"),
        (Convolution::new([6], [2], Mode::Valid).launch(&x, &x, &mut out), "`filter` must have 2"),
        (Convolution::new([6], [6], Mode::Full).launch(&x, &x, &mut out), "`out` must have 11"),
    ];
    for (result, rule) in refusals {
        fails(result, InvalidArgument, &[rule, "errors.rs:"]);
    }
    assert_eq!(out.read_async().await?, [7.0; 5]);
    Ok(())
}

async fn arrays_carry_a_bad_axis_or_shape_with_its_line(device: Device) -> Result<()> {
    let (x, row) = (Array::<f32>::zeros(&device, [2, 3]), Array::<f32>::zeros(&device, [3]));
    let refusals = [
        (x.cumsum(2).check(), "cumsum: [2, 3]: there is no axis 2"),
        (x.sum().cummax(0).check(), "no axis 0"),
        (x.sort(-3).check(), "sort: [2, 3]: there is no axis -3"),
        (x.argsort(2).check(), "argsort"),
        (x.top_k(4, 1).0.check(), "k is 4, but axis 1 has only 3"),
        (x.top_k(1, 9).1.check(), "no axis 9"),
        (x.sort_with_values(&row, 0, Order::Ascending).1.check(), "the keys' shape"),
        (x.compress_async(&row.less(0.0), 0).await.check(), "the mask must have the shape [2]"),
        (x.compress_async(&row.less(0.0), 5).await.check(), "no axis 5"),
        (x.extract_async(&row.less(0.0)).await.check(), "the array's shape"),
        (x.searchsorted(&row, Side::Left).check(), "one axis"),
        (x.searchsorted_axis(0, &row, Side::Left).check(), "except along axis 0"),
        (x.histogram(&x).check(), "the edges must have one axis"),
        (x.cast::<u8>().bincount_axis(2, 1).check(), "no axis 2"),
        (x.cast::<u8>().bincount(usize::MAX).check(), "too many elements"),
        (x.fft([1, 1]).check(), "twice"),
        (x.rfft(2).check(), "rfft: [2, 3]: there is no axis 2"),
        (x.fft(0).irfft(6, 1).check(), "for a length of 6, axis 1 must have 4 frequencies"),
        (x.convolve(&x, 0, Mode::Full).check(), "the filter must have one axis"),
        (x.correlate2(&x, [0, 0], Mode::Full).check(), "twice"),
        ((&x + row.reshape([3, 1])).sort(0).cumsum(0).nonzero_async().await.check(), "do not broadcast"),
    ];
    for (result, rule) in refusals {
        fails(result, InvalidArgument, &[rule, "errors.rs:"]);
    }
    Ok(())
}

async fn values_without_a_bin_and_falling_edges_are_faults(device: Device) -> Result<()> {
    for value in [-1, 3] {
        let counts = device.array(&[0, value], [2]).bincount(3); // here: bins
        let (rule, line) =
            (format!("3 bins, and none for {value}"), marked("errors.rs", include_str!("errors.rs"), "bins"));
        fails(counts.to_vec_async().await, Fault, &[&rule, &line]);
        let mut counts = device.zeros(3)?;
        ops::bincount(&device.upload(&[value])?, &mut counts)?;
        fails(counts.read_async().await, Fault, &[&rule]);
    }
    for edges in [[0.0, 2.0, 1.0], [0.0, 1.0, f32::NAN]] {
        let counts = device.array(&[0.5], [1]).histogram(&device.array(&edges, [3]));
        fails(counts.to_vec_async().await, Fault, &["the edges must rise"]);
    }
    Ok(())
}

async fn a_spoiled_input_spoils_each_result(device: Device) -> Result<()> {
    for len in sweep(&device, [10, 5000]) {
        let x = (Array::<i32>::ones(&device, [len]) / Array::zeros(&device, [len])).cast::<f32>();
        let (sorted, indices) = x.sort_with_indices(0, Order::Ascending);
        let moved = Array::<u8>::zeros(&device, [len]).sort_with_values(&x, 0, Order::Ascending).1;
        for result in
            [x.cumsum(0), sorted, indices.cast(), moved, x.fft(0).re(), x.nonzero_async().await.cast()]
        {
            fails(result.to_vec_async().await, Fault, &["divide by zero"]);
        }
    }
    Ok(())
}
