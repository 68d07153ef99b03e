//! Selecting, searching and counting, against std.

use kernmill::Result;
use kernmill::ops::{self, Side};
use kernmill::prelude::*;
use kernmill_testkit::draw::{along, assert_same, drawn, for_any, rows_and_len};
use kernmill_testkit::{cases, sentinel, share};

cases![masks_on_slices, masks_on_arrays, searches, counts_of_any_size, counts_along_each_axis];

async fn masks_on_slices(device: Device) -> Result<()> {
    for (len, share) in [(0, 1.0), (1, 1.0), (5, 0.0), (1025, 0.5), (8193, 1.0), (20_000, 0.01)] {
        let (mask, x) =
            (drawn(len, |rng| rng.next_f32() < share), Vec::from_iter((0..len).map(|k| [k as u16; 3])));
        let kept = Vec::from_iter((0..len as u32).filter(|&k| mask[k as usize]));
        let (mask, mut counts) = (device.upload(&mask)?, sentinel(&device, 2)?);
        let (mut out, mut places) = (sentinel(&device, len)?, sentinel(&device, len)?);
        ops::compress(&device.upload(&x)?, &mask, &mut out, &mut counts.slice_mut(..1))?;
        ops::nonzero(&mask, &mut places, &mut counts.slice_mut(1..))?;
        assert_eq!(counts.read_async().await?, [kept.len() as u32; 2]);
        assert_same(&places.read_async().await?[..kept.len()], &kept, len);
        let expected = (0..len).map(|k| kept.get(k).map_or([0x101; 3], |&k| x[k as usize]));
        assert_same(&out.read_async().await?, &Vec::from_iter(expected), len);
    }
    Ok(())
}

async fn masks_on_arrays(device: Device) -> Result<()> {
    let x = device.array(&[0.0f32, 2.0, -0.0, 4.0, 0.0, 6.0], [2, 3]);
    let places = x.nonzero_async().await;
    assert_eq!((places.shape(), places.to_vec_async().await?), (&[2, 3][..], vec![0, 1, 1, 1, 0, 2]));
    assert_eq!(x.extract_async(&x.greater(3.0)).await.to_vec_async().await?, [4.0, 6.0]);
    let columns = x.compress_async(&device.array(&[false, true, true], [3]), -1).await;
    assert_eq!((columns.shape(), columns.to_vec_async().await?), (&[2, 2][..], vec![2.0, 0.0, 0.0, 6.0]));

    let none = x.extract_async(&x.greater(9.0)).await;
    assert_eq!((none.shape(), none.to_vec_async().await?), (&[0][..], vec![]));
    let empty = Array::<u8>::zeros(&device, [3, 0]);
    assert_eq!(empty.nonzero_async().await.shape(), [2, 0]);
    assert!(empty.extract_async(&empty.equal(0)).await.to_vec_async().await?.is_empty());
    Ok(())
}

async fn searches(device: Device) -> Result<()> {
    for_any(share(&device, 8), rows_and_len(3000), async |(rows, len)| {
        let (mut sorted, values) =
            (drawn(rows * len, |rng| rng.next_u32() % 50), drawn(rows * 7, |rng| rng.next_u32() % 52));
        sorted.chunks_mut(len).for_each(<[u32]>::sort_unstable);
        let [lines, sought] =
            [(&sorted, len), (&values, 7)].map(|(x, len)| device.array(x, [rows, len]).transpose());
        for (side, past) in [(Side::Left, 0), (Side::Right, 1)] {
            let place =
                |k: usize| sorted[k / 7 * len..][..len].partition_point(|&own| own < values[k] + past) as u32;
            let places = lines.searchsorted_axis(0, &sought, side).transpose().to_vec_async().await?;
            assert_same(&places, &Vec::from_iter((0..rows * 7).map(place)), side);
        }
        Ok(())
    })?;
    let (sorted, values) = ([-1.0, 0.0, f32::INFINITY, f32::NAN], [f32::NAN, -0.0, f32::INFINITY, -2.0]);
    let places = device.array(&sorted, [4]).searchsorted(&device.array(&values, [2, 2]), Side::Left);
    assert_eq!((places.shape(), places.to_vec_async().await?), (&[2, 2][..], vec![3, 1, 2, 0]));
    let mut out = sentinel(&device, 4)?;
    for (len, expected) in [(4, [4, 2, 3, 0]), (0, [0; 4])] {
        ops::searchsorted(&device.upload(&sorted[..len])?, &device.upload(&values)?, Side::Right, &mut out)?;
        assert_eq!(out.read_async().await?, expected);
    }
    Ok(())
}

fn on_host(x: &[i16], bins: usize) -> Vec<u32> {
    let mut counts = vec![0; bins];
    x.iter().for_each(|&bin| counts[bin as usize] += 1);
    counts
}

async fn counts_of_any_size(device: Device) -> Result<()> {
    for (len, bins) in [(0, 3), (0, 0), (100, 1), (16_383, 10), (16_384, 4096), (40_001, 257), (20_000, 4097)]
    {
        let x = drawn(len, |rng| (rng.next_u32() % bins as u32) as i16);
        let mut counts = sentinel(&device, bins)?;
        ops::bincount(&device.upload(&x)?, &mut counts)?;
        assert_same(&counts.read_async().await?, &on_host(&x, bins), (len, bins));

        let (edges, mut counts) =
            (Vec::from_iter((0..=bins).map(|k| k as f32 - 0.5)), sentinel(&device, bins)?);
        let floats = Vec::from_iter(x.iter().map(|&x| f32::from(x)).chain([f32::NAN, -1.0, 1e9]));
        ops::histogram(&device.upload(&floats)?, &device.upload(&edges)?, &mut counts)?;
        assert_same(&counts.read_async().await?, &on_host(&x, bins), (len, bins));
    }
    let (x, edges) = (device.array(&[0, 1, 1, 2, 5, 6, -1], [7]), device.array(&[0, 1, 1, 5], [4]));
    assert_eq!(x.histogram(&edges).to_vec_async().await?, [1, 0, 4]);
    assert_eq!(device.array(&[255u8, 0, 255], [3]).bincount(300).to_vec_async().await?[254..257], [0, 2, 0]);
    Ok(())
}

async fn counts_along_each_axis(device: Device) -> Result<()> {
    for shape in [[3, 4, 5], [2, 17_000, 1], [2, 0, 3]] {
        let x = drawn(shape.iter().product(), |rng| (rng.next_u32() % 6) as i16);
        let (array, edges) = (device.array(&x, shape), Array::arange(&device, 0, 7, 1));
        for axis in 0..3 {
            let expected = along(&x, &shape, (axis, 6), |line| on_host(&line, 6));
            for counts in [array.bincount_axis(axis as isize, 6), array.histogram_axis(axis as isize, &edges)]
            {
                assert_same(&counts.to_vec_async().await?, &expected, (shape, axis));
            }
        }
    }
    Ok(())
}
