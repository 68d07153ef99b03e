//! Sorts, against std's stable one.

use std::cmp::Ordering;

use kernmill::Result;
use kernmill::ops::Order::{self, Ascending, Descending};
use kernmill::ops::Sort;
use kernmill::prelude::*;
use kernmill_testkit::draw::{along, assert_same, drawn, for_any, rows_and_len};
use kernmill_testkit::gradients::{can_check, has_gradients};
use kernmill_testkit::{cases, has, is_gpu, sentinel, share, sweep, takes_full_sweeps};
use proptest::prelude::prop;

cases![
    lengths_on_both_sides_of_every_tile if takes_full_sweeps,
    any_rows_of_floats,
    narrow_keys,
    other_narrow_keys if takes_full_sweeps,
    wide_keys if |device| takes_full_sweeps(device) && has(Feature::Int64)(device),
    values_of_any_type_follow_their_keys,
    falling_ramps_and_many_pairs if takes_full_sweeps,
    along_each_axis,
    the_greatest_few,
    selection_agrees_with_the_sort,
    either_result_computes_both,
    a_long_chain_of_sorts_needs_no_read,
    gradients if can_check,
    scratch_is_one_copy_and_a_little,
];

/// The indices that sort `row`.
fn on_host<K: Number>(row: &[K], order: Order) -> Vec<u32> {
    let mut indices = Vec::from_iter(0..row.len() as u32);
    indices.sort_by(|&a, &b| {
        let (a, b) = (row[a as usize], row[b as usize]);
        let is_nan = |key: K| key.partial_cmp(&key).is_none();
        let ordering = a.partial_cmp(&b).map(if order == Descending { Ordering::reverse } else { |own| own });
        ordering.unwrap_or(is_nan(a).cmp(&is_nan(b)))
    });
    indices
}

/// Keys of any bits, with repeats and a float's special values among them.
async fn keys<K: Number>(device: &Device, len: usize) -> Result<Buffer<K>> {
    let bytes = device.upload(&drawn(len * size_of::<K>(), |rng| rng.next_u32() as u8))?;
    let (mut keys, mut rng) = (bytes.reinterpret::<K>().read_async().await?, Rng::new(1, 1));
    let special = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    for key in &mut keys {
        *key = special.get(rng.next_u32() as usize % 32).map_or(*key, |special| special.cast());
    }
    device.upload(&keys)
}

/// With indices and without. Keys are compared by their bits.
async fn agrees<K: Number>(device: &Device, case @ (rows, len, order): (usize, usize, Order)) -> Result<()> {
    let (keys, sort) = (keys::<K>(device, rows * len).await?, Sort::new(order).row_len(len));
    let (host, bytes) = (keys.read_async().await?, keys.reinterpret::<u8>().read_async().await?);
    let expected = Vec::from_iter(host.chunks(len.max(1)).flat_map(|row| on_host(row, order)));
    let key = |(k, &index): (usize, &u32)| {
        &bytes[(k / len * len + index as usize) * size_of::<K>()..][..size_of::<K>()]
    };
    let (bits, case) = (
        Vec::from_iter(expected.iter().enumerate().flat_map(key).copied()),
        (case, std::any::type_name::<K>()),
    );
    let (mut alone, mut sorted) = (sentinel::<K>(device, keys.len())?, sentinel::<K>(device, keys.len())?);
    let mut indices = sentinel(device, keys.len())?;
    sort.keys(&keys, &mut alone)?;
    sort.with_indices(&keys, &mut sorted, &mut indices)?;
    assert_same(&indices.read_async().await?, &expected, case);
    for result in [alone, sorted] {
        assert_same(&result.reinterpret::<u8>().read_async().await?, &bits, case);
    }
    Ok(())
}

async fn lengths_on_both_sides_of_every_tile(device: Device) -> Result<()> {
    let lens = [0, 1, 2, 3, 255, 257, 513, 1024, 1025, 2048, 2049, 4096, 4097, 8191, 8192, 8193, 12_289];
    for len in sweep(&device, lens) {
        agrees::<u32>(&device, (if len < 5000 { 3 } else { 1 }, len, Ascending)).await?;
    }
    Ok(())
}

async fn any_rows_of_floats(device: Device) -> Result<()> {
    let (most, order) =
        (if is_gpu(&device) { 1 << 20 } else { 20_000 }, prop::sample::select(vec![Ascending, Descending]));
    for_any(share(&device, 8), (rows_and_len(most), order), async |((rows, len), order)| {
        agrees::<f32>(&device, (rows, len, order)).await
    })?;
    agrees::<f32>(&device, (2, most / 2 + 3, Descending)).await
}

async fn narrow_keys(device: Device) -> Result<()> {
    agrees::<i8>(&device, (7, 33, Ascending)).await?;
    agrees::<f16>(&device, (1, 4999, Ascending)).await
}

async fn other_narrow_keys(device: Device) -> Result<()> {
    agrees::<i32>(&device, (1, 5000, Descending)).await?;
    agrees::<u8>(&device, (1, 33_000, Descending)).await?;
    agrees::<i16>(&device, (1, 4999, Ascending)).await?;
    agrees::<u16>(&device, (3, 5, Descending)).await?;
    agrees::<bf16>(&device, (2, 301, Descending)).await
}

async fn wide_keys(device: Device) -> Result<()> {
    agrees::<f64>(&device, (1, 4500, Ascending)).await?;
    agrees::<i64>(&device, (2, 700, Descending)).await?;
    agrees::<u64>(&device, (5, 9, Ascending)).await
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Record {
    is_odd: bool,
    place: [f32; 3],
    tag: u16,
}

async fn values_of_any_type_follow_their_keys(device: Device) -> Result<()> {
    async fn follow<V: Element + PartialEq + std::fmt::Debug>(
        device: &Device,
        value: fn(u32) -> V,
    ) -> Result<()> {
        for len in sweep(device, [9000, 50]) {
            let (keys, values) =
                (drawn(len, |rng| rng.next_u32() as u16 % 999), Vec::from_iter((0..len as u32).map(value)));
            let (sorted, moved) =
                device.array(&keys, [len]).sort_with_values(&device.array(&values, [len]), 0, Descending);
            let order = on_host(&keys, Descending);
            assert_same(
                &sorted.to_vec_async().await?,
                &Vec::from_iter(order.iter().map(|&k| keys[k as usize])),
                len,
            );
            assert_same(&moved.to_vec_async().await?, &Vec::from_iter(order.into_iter().map(value)), len);
        }
        Ok(())
    }
    follow(&device, |k| Record { is_odd: k % 2 == 1, place: [k as f32; 3], tag: k as u16 }).await?;
    follow(&device, |k| [k as u16, 1, 2, !k as u16]).await?;
    follow(&device, |k| k % 3 == 0).await
}

async fn falling_ramps_and_many_pairs(device: Device) -> Result<()> {
    for len in [1025, 8193] {
        let ramp = Array::arange(&device, len as f32, 0.0, -1.0);
        assert_same(&ramp.argsort(0).to_vec_async().await?, &Vec::from_iter((0..len).rev()), len);
    }
    let pairs = drawn(70_000, |rng| [rng.next_f32(), rng.next_f32()]);
    let sorted = device.array(pairs.as_flattened(), [70_000, 2]).sort(1).to_vec_async().await?;
    assert_same(&sorted, &Vec::from_iter(pairs.iter().flat_map(|&[a, b]| [a.min(b), a.max(b)])), "pairs");
    Ok(())
}

async fn along_each_axis(device: Device) -> Result<()> {
    for shape in [[4, 9, 6], [3, 0, 2]] {
        let x = drawn(shape.iter().product(), |rng| (rng.next_u32() % 7) as f32);
        for axis in 0..3 {
            let (array, line) = (device.array(&x, shape), (axis, shape[axis]));
            let sorted = |order| {
                along(&x, &shape, line, |row| on_host(&row, order).iter().map(|&k| row[k as usize]).collect())
            };
            let (keys, indices) = array.sort_with_indices(axis as isize, Descending);
            assert_eq!([keys.shape(), indices.shape()], [shape; 2]);
            assert_same(&keys.to_vec_async().await?, &sorted(Descending), line);
            assert_same(
                &indices.to_vec_async().await?,
                &along(&x, &shape, line, |row| on_host(&row, Descending)),
                line,
            );
            assert_same(&array.sort(axis as isize - 3).to_vec_async().await?, &sorted(Ascending), line);
        }
    }
    Ok(())
}

async fn the_greatest_few(device: Device) -> Result<()> {
    let x = [3.0, f32::NAN, 5.0, 3.0, -1.0, 0.0, 9.0, 2.0];
    let (values, indices) = device.array(&x, [2, 4]).top_k(3, 1);
    assert_eq!(values.to_vec_async().await?, [5.0, 3.0, 3.0, 9.0, 2.0, 0.0]);
    assert_eq!((indices.shape(), indices.to_vec_async().await?), (&[2, 3][..], vec![2, 0, 3, 2, 3, 1]));
    assert_eq!(device.array(&x, [2, 4]).top_k(0, 0).0.shape(), [0, 4]);

    let (mut least, mut places) = (sentinel(&device, 4)?, sentinel(&device, 4)?);
    Sort::new(Ascending).row_len(4).top_k(&device.upload(&x)?, 2, &mut least, &mut places)?;
    assert_eq!(
        (least.read_async().await?, places.read_async().await?),
        (vec![3.0, 3.0, -1.0, 0.0], vec![0, 3, 0, 1])
    );
    Ok(())
}

/// Its rows are short, long, and long enough for two levels of chunks. Bytes have ties in every chunk.
async fn selection_agrees_with_the_sort(device: Device) -> Result<()> {
    async fn agrees<K: Number>(device: &Device, [rows, len, k]: [usize; 3], order: Order) -> Result<()> {
        let keys = keys::<K>(device, rows * len).await?;
        let (mut best, mut indices) = (device.zeros(rows * k)?, sentinel(device, rows * k)?);
        Sort::new(order).row_len(len).top_k(&keys, k, &mut best, &mut indices)?;
        let keys = keys.read_async().await?;
        let expected =
            Vec::from_iter(keys.chunks(len).flat_map(|row| on_host(row, order).into_iter().take(k)));
        assert_eq!(indices.read_async().await?, expected, "{rows} rows of {len}");
        let text = |keys: Vec<K>| format!("{keys:?}");
        let chosen = expected.iter().enumerate().map(|(at, &index)| keys[at / k * len + index as usize]);
        assert_eq!(text(best.read_async().await?), text(chosen.collect()));
        Ok(())
    }
    agrees::<f32>(&device, [3, 515, 64], Descending).await?;
    agrees::<f32>(&device, [2, 20_001, 50], Ascending).await?;
    agrees::<u8>(&device, [2, 9001, 7], Descending).await?;
    if takes_full_sweeps(&device) {
        agrees::<bf16>(&device, [1, 300_007, 20], Descending).await?;
        agrees::<i64>(&device, [5, 4099, 1], Ascending).await?;
    }
    Ok(())
}

async fn gradients(device: Device) -> Result<()> {
    let x = device.array(&drawn(12, Rng::next_f64), [3, 4]);
    let sorts = |x: &Array<f64>| {
        let (keys, values) = x.sort_with_values(&x.sin(), 1, Descending);
        [x.sort(0), x.top_k(2, 1).0, keys, values, x.argsort(0).sort_with_values(x, 0, Ascending).1]
    };
    has_gradients(&device, "sorts", &x, sorts).await;
    for (tracked, plain) in vjp(&x, &sorts(&x), sorts).0.iter().zip(sorts(&x)) {
        assert_eq!(tracked.to_vec_async().await?, plain.to_vec_async().await?);
    }
    Ok(())
}

async fn scratch_is_one_copy_and_a_little(device: Device) -> Result<()> {
    let len = if is_gpu(&device) { 1 << 24 } else { 1 << 16 };
    let (keys, mut sorted) = (device.upload(&drawn(len, Rng::next_u32))?, device.zeros(len)?);
    let before = device.statistics().bytes_in_use();
    Sort::default().keys(&keys, &mut sorted)?;
    assert!(sorted.read_async().await?.is_sorted());
    let scratch = (device.statistics().peak_bytes() - before) as f64 / (4 * len) as f64;
    assert!(scratch <= 1.045, "{scratch}");
    Ok(())
}

async fn either_result_computes_both(device: Device) -> Result<()> {
    let keys = device.array(&[3.0f32, 1.0, 2.0], [3]);
    for reads_indices_first in [false, true] {
        let (sorted, indices) = keys.sort_with_indices(0, Ascending);
        if reads_indices_first { eval(&indices) } else { eval(&sorted) }?;
        let launches = device.statistics().launches();
        assert_eq!(sorted.to_vec_async().await?, [1.0, 2.0, 3.0]);
        assert_eq!(indices.to_vec_async().await?, [1, 2, 0]);
        assert_eq!(device.statistics().launches(), launches);
    }
    Ok(())
}

/// A graph that grows too deep is evaluated as it is made, which here is between a sort's two results.
async fn a_long_chain_of_sorts_needs_no_read(device: Device) -> Result<()> {
    let mut pair = (device.array(&[3u32, 1, 2], [3]), device.array(&[10u32, 30, 20], [3]));
    for _ in 0..140 {
        let (keys, values) = pair.0.sort_with_values(&pair.1, 0, Ascending);
        pair = (values, keys);
    }
    // The last sort was by the tens.
    assert_eq!(pair.0.to_vec_async().await?, [3, 2, 1]);
    assert_eq!(pair.1.to_vec_async().await?, [10, 20, 30]);
    Ok(())
}
