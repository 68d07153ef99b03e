//! New arrays, and arrays as text.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, has};

cases![
    ranges_and_constants,
    shapes_change_as_in_numpy,
    random_arrays_depend_only_on_the_key,
    random_arrays_have_their_distributions,
    random_arrays_in_64_bits if has(Feature::F64),
    arrays_move_between_devices,
    arrays_print_as_in_numpy,
];

async fn ranges_and_constants(device: Device) -> Result<()> {
    assert_eq!(Array::arange(&device, 100i8, -128, -75).to_vec_async().await?, [100, 25, -50, -125]);
    assert_eq!(Array::arange(&device, 5u32, 2, 1).shape(), [0]);
    assert_eq!(Array::arange(&device, 1.0f32, 2.1, 0.25).to_vec_async().await?, [1.0, 1.25, 1.5, 1.75, 2.0]);
    assert_eq!(
        [(1.0f32, 0.01), (0.3, 0.1)].map(|(stop, step)| Array::arange(&device, 0.0, stop, step).len()),
        [100, 3]
    );
    assert_eq!(Array::arange(&device, 0, 2051, 1).to_vec_async().await?, Vec::from_iter(0..2051));
    assert_eq!(Array::linspace(&device, 2.0f32, -2.0, 5).to_vec_async().await?, [2.0, 1.0, 0.0, -1.0, -2.0]);
    assert_eq!(
        Array::linspace(&device, 0.1f32, 0.7, 1000).slice(Step(.., 999)).to_vec_async().await?,
        [0.1, 0.7]
    );
    assert_eq!(Array::linspace(&device, -2e38f32, 2e38, 2).to_vec_async().await?, [-2e38, 2e38]);
    if device.supports(Feature::F64) {
        let widest = Array::linspace(&device, f64::MIN, f64::MAX, 3);
        assert_eq!(widest.to_vec_async().await?, [f64::MIN, 0.0, f64::MAX]);
    }
    assert_eq!(Array::linspace(&device, 3.0f32, 9.0, 1).to_vec_async().await?, [3.0]);
    assert_eq!(Array::<u8>::eye(&device, 3).to_vec_async().await?, [1, 0, 0, 0, 1, 0, 0, 0, 1]);
    assert_eq!(Array::<bool>::ones(&device, [1; 8]).to_vec_async().await?, [true]);
    assert_eq!(device.array(&[7u16], []).item_async().await?, 7);
    Ok(())
}

async fn shapes_change_as_in_numpy(device: Device) -> Result<()> {
    let x = Array::arange(&device, 0, 6, 1).reshape([1, 2, 3]);
    let read = async |array: Array<i32>| (array.shape().to_vec(), array.to_vec_async().await.unwrap());
    assert_eq!(read(x.permute([2, 0, -2])).await, (vec![3, 1, 2], vec![0, 3, 1, 4, 2, 5]));
    assert_eq!(read(x.squeeze().flip([1])).await, (vec![2, 3], vec![2, 1, 0, 5, 4, 3]));
    assert_eq!(
        read(x.squeeze_axis(0).expand_dims(-1).slice([1..2, 1..3])).await,
        (vec![1, 2, 1], vec![4, 5])
    );
    assert_eq!(
        read(Array::stack(&device, [x.slice((0, 0)), x.slice((0, 1))], -1)).await,
        (vec![3, 2], vec![0, 3, 1, 4, 2, 5])
    );
    assert_eq!(read(x.slice_update((0, .., 1..), -1)).await, (vec![1, 2, 3], vec![0, -1, -1, 3, -1, -1]));
    Ok(())
}

async fn random_arrays_depend_only_on_the_key(device: Device) -> Result<()> {
    let (key, len) = (RandomKey::new(7), 2052);
    let words = (0..len / 4).flat_map(|stream| {
        std::iter::repeat_n((), 4).scan(Rng::new(7, stream as u64), |rng, ()| Some(rng.next_f32()))
    });
    let expected = Vec::from_iter(words);
    assert_eq!(Array::<f32>::uniform(&device, [len], key).to_vec_async().await?, expected);
    assert_eq!(
        Array::<f32>::uniform(&device, [4, len / 4], key).flatten().slice(3..).to_vec_async().await?,
        expected[3..]
    );

    let fraction = |stream| {
        let mut rng = Rng::new(7, stream);
        (0..3).map(|k| u128::from(rng.next_u32()) << (32 * k)).sum::<u128>()
    };
    let whole = Array::integers(&device, [100], -2_000_000_000..2_000_000_000i32, key).to_vec_async().await?;
    assert_eq!(
        whole,
        Vec::from_iter(
            (0..100).map(|k| (((fraction(k) * 4_000_000_000) >> 96) as i64 - 2_000_000_000) as i32)
        )
    );

    let on_cpu =
        Array::<f32>::normal(&Device::open_async("cpu").await?, [len], key).to_device_async(&device).await;
    assert!(Array::normal(&device, [len], key).allclose_async(&on_cpu, 1e-6, 1e-6).await?);
    let keys = [key, key.fold(1 << 32), key.fold(0).fold(0), key.split::<2>()[0], key.split::<2>()[1]];
    assert_eq!(std::collections::HashSet::from(keys).len(), 5);
    Ok(())
}

/// Kolmogorov and Smirnov's test, at a level of one in a thousand.
fn follows(mut sample: Vec<f64>, distribution: impl Fn(f64) -> f64) -> bool {
    sample.sort_by(f64::total_cmp);
    let len = sample.len() as f64;
    sample
        .iter()
        .enumerate()
        .all(|(k, &x)| (distribution(x) - (k as f64 + 0.5) / len).abs() < 1.95 / len.sqrt())
}

fn gaussian(x: f64) -> f64 {
    libm::erfc(-x / 2f64.sqrt()) / 2.0
}

async fn wide<T: Number>(array: Array<T>) -> Result<Vec<f64>> {
    Ok(array.to_vec_async().await?.into_iter().map(Number::cast).collect())
}

async fn random_arrays_have_their_distributions(device: Device) -> Result<()> {
    let (key, len) = (RandomKey::new(1), 200_000);
    let normal = wide(Array::<f32>::normal(&device, [len], key)).await?;
    assert!(follows(normal.clone(), gaussian));
    // Neighbours come from one pair of words, and must still be independent.
    assert!(follows(normal.chunks(2).map(|pair| pair[0].atan2(pair[1])).collect(), |angle| angle
        / std::f64::consts::TAU
        + 0.5));
    assert!(follows(normal.chunks(4).map(|four| four.iter().sum::<f64>() / 2.0).collect(), gaussian));
    let coarse = wide(Array::<bf16>::uniform(&device, [len], key)).await?;
    assert_eq!(
        [coarse.iter().copied().fold(9.0, f64::min), coarse.iter().copied().fold(0.0, f64::max)],
        [0.0, 255.0 / 256.0]
    );
    let dice = wide(Array::integers(&device, [60_000], -3..3i8, key)).await?;
    assert!(
        (-3..3).all(|face| dice.iter().filter(|&&x| x == f64::from(face)).count().abs_diff(10_000) < 400)
    );
    Ok(())
}

async fn random_arrays_in_64_bits(device: Device) -> Result<()> {
    let key = RandomKey::new(3);
    assert!(follows(wide(Array::<f64>::normal(&device, [20_000], key)).await?, gaussian));
    assert!(follows(wide(Array::<f64>::uniform(&device, [20_000], key)).await?, |x| x));
    assert!(follows(wide(Array::integers(&device, [20_000], i64::MIN..1 << 62, key)).await?, |x| (x / 2f64
        .powi(62)
        + 2.0)
        / 3.0));
    Ok(())
}

async fn arrays_move_between_devices(device: Device) -> Result<()> {
    let other = Device::open_async("cpu").await?;
    let there = Array::arange(&device, 0, 6, 1).reshape([2, 3]).transpose().to_device_async(&other).await;
    assert!(there.device() == &other && there.shape() == [3, 2]);
    assert_eq!((there * 2).to_device_async(&device).await.to_vec_async().await?, [0, 6, 2, 8, 4, 10]);
    Ok(())
}

async fn arrays_print_as_in_numpy(device: Device) -> Result<()> {
    assert_eq!(
        device.array(&[1.0f32, -2.5, 30.0, f32::NAN], [2, 2]).to_string_async().await?,
        "[[ 1.  -2.5]\n [30.   nan]]"
    );
    assert_eq!(
        Array::arange(&device, 0, 2000, 1).to_string_async().await?,
        "[   0    1    2 ... 1997 1998 1999]"
    );
    assert_eq!(device.array(&[[1u8, 2]], [1]).to_string_async().await?, "[[1, 2]]");
    Ok(())
}
