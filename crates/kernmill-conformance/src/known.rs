//! Inputs that have broken other array libraries, with NumPy's answers.

use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, has};

cases![
    nan_and_ties_in_max_and_argmax,
    reductions_of_nothing,
    halves_accumulate_wide,
    a_sum_of_more_arrays_than_can_be_bound,
    an_array_may_be_both_operands,
    a_chain_with_a_sine,
    rounding_and_remainders_have_both_meanings,
    gather_and_scatter,
    scatter_in_64_bits if |device| has(Feature::Atomic64)(device) && has(Feature::F64)(device),
    views_may_pass_through_vast_shapes if |_| usize::BITS == 64,
    many_pieces_and_many_reads,
    indices_beyond_32_bits if |device: &Device| device.name().starts_with("cuda"),
];

async fn nan_and_ties_in_max_and_argmax(device: Device) -> Result<()> {
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    for (elements, max, argmax, argmin) in
        [(&[2.0, nan, 7.0, nan][..], nan, 1, 1), (&[low, low], low, 0, 0), (&[5.0, 9.0, 9.0], 9.0, 1, 0)]
    {
        for copies in [1, 30_000] {
            let x = device.array(&elements.repeat(copies), [copies * elements.len()]);
            assert_eq!(format!("{}", x.max().item_async().await?), format!("{max}"));
            assert_eq!([x.argmax().item_async().await?, x.argmin().item_async().await?], [argmax, argmin]);
            assert_eq!(x.min().item_async().await?.is_nan(), max.is_nan());
        }
    }
    Ok(())
}

async fn reductions_of_nothing(device: Device) -> Result<()> {
    let none = Array::<f32>::zeros(&device, [2, 0]);
    assert_eq!([none.sum().item_async().await?, none.product().item_async().await?], [0.0, 1.0]);
    assert_eq!(
        [none.sum_axis(1).to_vec_async().await?, none.sum_axis(0).to_vec_async().await?],
        [vec![0.0; 2], vec![]]
    );
    assert_eq!(
        [none.is_nan().any().item_async().await?, none.is_nan().all().item_async().await?],
        [false, true]
    );
    assert!(none.mean().item_async().await?.is_nan() && none.variance().item_async().await?.is_nan());
    assert_eq!(none.logsumexp().item_async().await?, f32::NEG_INFINITY);
    assert_eq!(
        (none.softmax(1).transpose().flip(..).exp().to_vec_async().await?, none.max_axis(0).shape()),
        (vec![], &[0][..])
    );
    assert_eq!(none.pad([(0, 0), (1, 0)], 5.0).to_vec_async().await?, [5.0; 2]);
    fails(none.max().check(), ErrorKind::InvalidArgument, &["max: [2, 0]: there are no elements"]);
    fails(none.argmin_axis(1).check(), ErrorKind::InvalidArgument, &["argmin"]);
    Ok(())
}

async fn halves_accumulate_wide(device: Device) -> Result<()> {
    let ones = device.array(&vec![f16::ONE; 72_000], [72_000]);
    assert_eq!(ones.reshape([3000, 24]).sum_axis(0).to_vec_async().await?, [f16::from_f32(3000.0); 24]);
    assert_eq!(ones.reshape([24, 3000]).sum_axis(1).to_vec_async().await?, [f16::from_f32(3000.0); 24]);
    assert_eq!(ones.slice(..70_000).mean().item_async().await?, f16::ONE);
    assert_eq!(Array::full(&device, [1000], 255u8).sum().item_async().await?, 255_000);
    Ok(())
}

async fn a_sum_of_more_arrays_than_can_be_bound(device: Device) -> Result<()> {
    for count in [40, 300] {
        let arrays = Vec::from_iter((1..=count).map(|k| device.array(&[k], [1])));
        let chained = arrays.iter().fold(Array::zeros(&device, []), |sum, x| sum + x);
        let taken = Array::arange(&device, 0, 9, 1).take(&device.array(&[0], [1]), 0);
        for len in [6, 29, 30, 31] {
            assert_eq!(
                arrays[..len].iter().fold(&taken + 0, |sum, x| sum + x).item_async().await?,
                (len * (len + 1) / 2) as i32
            );
        }
        let mut tree = arrays;
        while tree.len() > 1 {
            tree = tree.chunks(2).map(|pair| pair[1..].iter().fold(pair[0].clone(), |a, b| a + b)).collect();
        }
        assert_eq!([chained.item_async().await?, tree[0].item_async().await?], [count * (count + 1) / 2; 2]);
    }
    Ok(())
}

async fn an_array_may_be_both_operands(device: Device) -> Result<()> {
    let mut a = device.array(&[1, 2, 3, 4], [4]);
    let (square, old) = (&a * &a, a.clone());
    a += &a.clone();
    assert_eq!(
        [a.to_vec_async().await?, square.to_vec_async().await?, old.to_vec_async().await?],
        [[2, 4, 6, 8], [1, 4, 9, 16], [1, 2, 3, 4]]
    );
    Ok(())
}

async fn a_chain_with_a_sine(device: Device) -> Result<()> {
    let x = device.array(&[3.0f32, 4.0, 5.0, 2.0], [4]);
    let expected = device.array(&[-0.632063, -1.146292, 5.953037, 2.978716], [4]);
    assert!((&x * (2.0 * &x + 4.0).sin() + 1.0).allclose_async(&expected, 0.0, 2e-6).await?);
    Ok(())
}

async fn rounding_and_remainders_have_both_meanings(device: Device) -> Result<()> {
    let (halves, whole) = (device.array(&[0.5f32, 2.5, -2.5], [3]), device.array(&[-7, 7], [2]));
    assert_eq!(
        [halves.round().to_vec_async().await?, halves.round_ties_even().to_vec_async().await?],
        [[1.0, 3.0, -3.0], [0.0, 2.0, -2.0]]
    );
    assert_eq!(
        [(&whole % 3).to_vec_async().await?, whole.remainder(3).to_vec_async().await?],
        [[-1, 1], [2, 1]]
    );
    assert_eq!(
        [(&whole / -2).to_vec_async().await?, whole.floor_divide(-2).to_vec_async().await?],
        [[3, -3], [3, -4]]
    );
    let zeros =
        device.array(&[-4.0f32, 4.0], [2]).remainder(device.array(&[2.0, -2.0], [2])).to_vec_async().await?;
    assert_eq!(format!("{zeros:?}"), "[0.0, -0.0]");
    assert_eq!(device.array(&[-200.0f32, 0.0, 200.0], [3]).sigmoid().to_vec_async().await?, [0.0, 0.5, 1.0]);
    Ok(())
}

async fn scatter<T: Number>(device: &Device) -> Result<()> {
    let of = |elements: &[i32], shape: &[usize]| {
        device.array(&Vec::from_iter(elements.iter().map(|x| x.cast::<T>())), shape)
    };
    let (base, places) = (of(&[1, 2, 3, 4, 5, 6], &[2, 3]), device.array(&[0i8, -1, 2, 1, 1, 1], [2, 3]));
    assert_eq!(
        base.scatter_add(&places, of(&[10, 20, 30], &[3]), 1).to_vec_async().await?,
        [11, 2, 53, 4, 65, 6].map(Number::cast)
    );
    assert_eq!(
        base.scatter_add(&Array::<u32>::ones(device, [100, 1]), T::ONE, 0).to_vec_async().await?,
        [1, 2, 3, 104, 105, 106].map(Number::cast)
    );
    Ok(())
}

async fn gather_and_scatter(device: Device) -> Result<()> {
    let x = Array::arange(&device, 0, 300, 1).reshape([2, 150]);
    let places = device.array(&[127i8, -128, 0, -1], [2, 2]);
    assert_eq!(x.gather(&places, 1).to_vec_async().await?, [127, 22, 150, 299]);
    assert_eq!(x.gather(&x.argmax_axis(Keep(1)), -1).to_vec_async().await?, [149, 299]);
    let taken = x.take(&places, 1);
    assert_eq!(
        (taken.shape(), taken.to_vec_async().await?),
        (&[2, 2, 2][..], vec![127, 22, 0, 149, 277, 172, 150, 299])
    );
    assert_eq!(x.take(&device.array(&[1u8], []), 0).shape(), [150]);
    scatter::<u8>(&device).await?;
    scatter::<i32>(&device).await?;
    scatter::<bf16>(&device).await?;
    scatter::<f32>(&device).await
}

async fn scatter_in_64_bits(device: Device) -> Result<()> {
    scatter::<i64>(&device).await?;
    scatter::<f64>(&device).await
}

async fn indices_beyond_32_bits(device: Device) -> Result<()> {
    let len = (1 << 32) + 12;
    let x = Array::arange(&device, 0u64, len, 1);
    assert_eq!(x.sum().item_async().await?, (len - 1) * (len / 2));
    assert_eq!(x.flip(0).slice(..2).to_vec_async().await?, [len - 1, len - 2]);
    Ok(())
}

async fn views_may_pass_through_vast_shapes(device: Device) -> Result<()> {
    let vast = Array::arange(&device, 0u32, 70_000, 1).broadcast_to([70_000, 70_000]).flatten();
    match vast.slice(vast.len() - 70_002..vast.len() - 69_998).to_vec_async().await {
        read if device.supports(Feature::WideIndices) => assert_eq!(read?, [69_998, 69_999, 0, 1]),
        read => fails(read, ErrorKind::Limit, &["2^31"]),
    }
    Ok(())
}

async fn many_pieces_and_many_reads(device: Device) -> Result<()> {
    let x = Array::arange(&device, 0, 20_000, 1) * 2;
    let pieces = Vec::from_iter((0..20_000).rev().map(|k| x.slice(k)));
    eval(&pieces[..9])?;
    assert_eq!(
        Array::stack(&device, &pieces, 0).to_vec_async().await?,
        Vec::from_iter((0..20_000).rev().map(|k| 2 * k))
    );
    // What is too large to store is computed for each read.
    let len = device.limits().buffer_bytes() as usize / 4 + 4;
    if len < 1 << 26 {
        let generated = Array::<u32>::ones(&device, [len]) + 1;
        assert_eq!([generated.max().item_async().await?, generated.min().item_async().await?], [2, 2]);
    }
    Ok(())
}
