//! A compiled function gives what the function gives.

use std::cell::{Cell, RefCell};

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::array::assert_allclose;
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails, marked, unchecked};

cases![
    it_traces_once_for_each_shape_and_setting,
    settings_are_told_apart_by_their_bits,
    earlier_results_stay_as_they_were,
    results_may_be_inputs_constants_or_twins,
    every_kind_of_operation_replays,
    large_products_replay if unchecked,
    kernels_may_be_launched_within_it,
    random_keys_are_inputs,
    it_nests_and_has_a_gradient,
    reads_and_escapes_are_errors,
    a_fault_names_its_line_and_spoils_one_call,
    temporaries_share_memory if unchecked,
    threads_share_one_function,
];

type Floats = Array<f32>;

fn here(mark: &str) -> String {
    marked("compiled.rs", include_str!("compiled.rs"), mark)
}

fn random(device: &Device, shape: &[usize], seed: u64) -> Floats {
    Array::normal(device, shape, RandomKey::new(seed))
}

async fn it_traces_once_for_each_shape_and_setting(device: Device) -> Result<()> {
    thread_local!(static TRACES: Cell<u32> = const { Cell::new(0) });
    let powers = compile(|(terms, Setting(n)): (Vec<Floats>, Setting<i32>)| {
        TRACES.set(TRACES.get() + 1);
        terms.iter().map(|x| x.powi(n).sum()).reduce(|a, b| a + b).unwrap()
    });
    let start = TRACES.get();
    let calls =
        [(1, 2, 2, 1), (1, 2, 2, 1), (1, 3, 2, 2), (1, 2, 3, 3), (2, 2, 2, 4), (1, 2, 2, 4), (1, 0, 2, 5)];
    for (x, (count, len, n, traces)) in (2u8..).map(f32::from).zip(calls) {
        let total = powers((vec![Array::full(&device, [len], x); count], Setting(n))).item_async().await?;
        assert_eq!((total, TRACES.get() - start), ((count * len) as f32 * x.powi(n), traces));
    }
    Ok(())
}

async fn settings_are_told_apart_by_their_bits(device: Device) -> Result<()> {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });

    /// How often the function is called for both zeros and a NaN, twice each. It gives its setting back.
    fn calls<T: Clone + PartialEq + Send + Sync + 'static>(
        device: &Device,
        make: fn(f32) -> T,
        float: fn(T) -> f32,
    ) -> u32 {
        let same = compile(|inputs: (Floats, Setting<T>)| {
            CALLS.set(CALLS.get() + 1);
            inputs
        });
        CALLS.set(0);
        for value in [0.0, -0.0, f32::NAN].repeat(2) {
            let found = float(same((device.scalar(1.0), Setting(make(value)))).1.0);
            assert!(
                found.to_bits() == value.to_bits() || found.is_nan() && value.is_nan(),
                "{found} for {value}"
            );
        }
        CALLS.get()
    }

    #[derive(Clone, PartialEq)]
    struct Own<T>(u32, T);

    #[derive(Clone, PartialEq)]
    struct Borrowing(&'static f32);

    fn borrowing(x: f32) -> Borrowing {
        static VALUES: [f32; 3] = [0.0, -0.0, f32::NAN];
        Borrowing(VALUES.iter().find(|value| value.to_bits() == x.to_bits()).unwrap())
    }

    assert_eq!(calls(&device, |x| x, |x| x), 3);
    assert_eq!(calls(&device, |x| [1.0, f64::from(x)], |x| x[1] as f32), 3);
    assert_eq!(calls(&device, |x| (1u16, f16::from_f32(x)), |x| x.1.to_f32()), 3);
    assert_eq!(calls(&device, |x| Own(1, x), |x| x.1), 3);
    assert_eq!(calls(&device, |x| vec![bf16::from_f32(x)], |x| x[0].to_f32()), 3);
    assert_eq!(calls(&device, |x| x.to_string(), |x| x.parse().unwrap()), 3);
    assert_eq!(calls(&device, borrowing, |x| *x.0), 3);
    // Its floats are out of sight, so no trace could be trusted.
    assert_eq!(calls(&device, |x| Own(1, vec![x]), |x| x.1[0]), 6);
    Ok(())
}

async fn earlier_results_stay_as_they_were(device: Device) -> Result<()> {
    let step = compile(|(a, b): (Array<u32>, Array<u32>)| (b.clone(), a + b));
    let (mut state, mut kept, mut reads) = ((device.scalar(1), device.scalar(1)), vec![], vec![]);
    for turn in 0..12 {
        state = step(state);
        kept.extend((turn % 3 == 0).then(|| state.1.clone()));
        reads.push(state.1.to_vec_async());
    }
    drop(step);
    assert_eq!(Array::stack(&device, kept, 0).to_vec_async().await?, [2, 8, 34, 144]);
    assert_eq!(reads.swap_remove(4).await?, [13]);
    Ok(())
}

async fn results_may_be_inputs_constants_or_twins(device: Device) -> Result<()> {
    let function = compile(|[x, y, _unused]: [Floats; 3]| {
        let (sum, ramp) = (&x + &y, x.device().array(&[1.0f32, 2.0], [2]).cumsum(0));
        [x.reshape([2, 1]), sum.expand_dims(0), &sum * &ramp, sum, ramp, y.flip(0)]
    });
    let pairs = [[1.0f32, 2.0], [5.0, 7.0]].map(|own| device.array(&own, [2]));
    let known = [[1, 2, 2, 4, 2, 12, 2, 4, 1, 3, 2, 1], [5, 7, 6, 9, 6, 27, 6, 9, 1, 3, 2, 1]];
    for (x, expected) in pairs.iter().zip(known) {
        let results = function([x.clone(), pairs[0].clone(), x.clone()]).map(|own| own.flatten());
        assert_eq!(Array::concatenate(&device, results, 0).cast::<i32>().to_vec_async().await?, expected);
    }
    Ok(())
}

fn agrees<const N: usize>(device: &Device, shape: &[usize], function: fn(Floats) -> [Floats; N]) {
    let compiled = compile(function);
    for (x, results) in [1, 2, 3].map(|seed| random(device, shape, seed)).map(|x| (x.clone(), compiled(x))) {
        results
            .iter()
            .zip(function(x))
            .for_each(|(actual, expected)| assert_allclose(actual, &expected, 1e-5, 1e-5));
    }
}

async fn every_kind_of_operation_replays(device: Device) -> Result<()> {
    agrees(&device, &[3, 4200], |x| {
        let (bytes, few) = (x.cast::<i8>().slice((0, ..4199)).pad([(1, 1)], 3), x.slice((.., ..17)));
        [
            x.sort(1).cumsum(1),
            x.softmax(1).sum_axis(0),
            few.rfft(1).irfft(17, 1).convolve(&few.slice((0, ..3)), 1, kernmill::ops::Mode::Same),
            few.transpose().matmul(&few).relu(),
            few.scatter_add(&few.argsort(1), &few, 1),
            (bytes.abs().bincount(9).sum().cast::<i8>() + bytes).cast(),
        ]
    });
    Ok(())
}

/// On Hopper their tensor maps hold the addresses of inputs and results.
async fn large_products_replay(device: Device) -> Result<()> {
    let side = if device.name().starts_with("cuda") { 1024 } else { 128 };
    agrees(&device, &[side, side], |x| [x.matmul(&x.transpose())]);
    let square = |x: Array<bf16>| [x.matmul(&x), x.matmul(&x).matmul(&x)];
    let compiled = compile(square);
    for (x, results) in
        [1, 2, 3].map(|seed| random(&device, &[side, side], seed).cast()).map(|x| (x.clone(), compiled(x)))
    {
        results
            .iter()
            .zip(square(x))
            .for_each(|(actual, expected)| assert_allclose(actual, &expected, 0.0, 0.0));
    }
    Ok(())
}

#[kernel]
fn accumulate(x: &[f32], sums: &mut [f32]) {
    sums[thread::index()] += x[thread::index()];
}

async fn kernels_may_be_launched_within_it(device: Device) -> Result<()> {
    let thrice = compile(|x: Floats| {
        let (mut zeros, mut ones, mut own) = (
            Array::zeros(x.device(), [2]).into_buffer()?,
            x.device().upload(&[1.0; 2])?,
            x.clone().into_buffer()?,
        );
        for sums in [&mut zeros, &mut ones, &mut own] {
            accumulate(&x.buffer()?, sums).launch_each()?;
        }
        Ok(zeros.into_array([2]) + ones.into_array([2]) + own.into_array([2]))
    });
    let x = device.array(&[1.0f32, 2.0], [2]);
    assert_eq!(thrice(thrice(x.clone())?)?.to_vec_async().await?, [21.0, 37.0]);
    assert_eq!(x.to_vec_async().await?, [1.0, 2.0]);
    Ok(())
}

async fn random_keys_are_inputs(device: Device) -> Result<()> {
    let draw = compile(|key: Array<RandomKey>| {
        let [next, own] = key.split_keys();
        (next, Array::<f32>::uniform(key.device(), [2052], own))
    });
    let (mut key, mut on_host) = (device.scalar(RandomKey::new(5)), RandomKey::new(5));
    for _ in 0..3 {
        let (numbers, own);
        ((key, numbers), [on_host, own]) = (draw(key), on_host.split());
        assert_allclose(&numbers, &Array::uniform(&device, [2052], own), 0.0, 0.0);
    }
    let frozen = |x: Floats| Array::<f32>::normal(x.device(), [2], RandomKey::new(1)); // here: frozen
    fails(
        compile(frozen)(device.scalar(0.0)).check(),
        InvalidArgument,
        &["the same numbers", &here("frozen")],
    );
    fails(Array::<f32>::normal(&device, [2], key.broadcast_to([2])).check(), InvalidArgument, &["no axes"]);
    Ok(())
}

async fn it_nests_and_has_a_gradient(device: Device) -> Result<()> {
    let fourth = compile(|x: Floats| compile(|x: Floats| x.square())(x.square()));
    assert_eq!(fourth(device.scalar(2.0)).item_async().await?, 16.0);
    assert_eq!(grad(&device.scalar(2.0), |x| fourth(x.clone())).item_async().await?, 32.0);
    Ok(())
}

async fn reads_and_escapes_are_errors(device: Device) -> Result<()> {
    let x = device.scalar(2.0f32);
    // It is an error even where the function ignores it.
    let branching = compile(|x: Floats| match x.item() {
        Ok(value) if value > 0.0 => x,
        _ => -x,
    });
    fails(branching(x.clone()).check(), InvalidArgument, &["compile", "where nothing runs yet"]);
    let reading = |x: Floats| Ok(&x * x.item()?); // here: read
    fails(compile(reading)(x.clone()), InvalidArgument, &["where nothing runs yet", &here("read")]);

    thread_local!(static KEPT: RefCell<Option<Floats>> = const { RefCell::new(None) });
    let leak = compile(|x: Floats| KEPT.with_borrow_mut(|kept| kept.insert(x.square()).clone()));
    assert_eq!(leak(x.clone()).item_async().await?, 4.0);
    fails((KEPT.take().unwrap() + &x).item_async().await, InvalidArgument, &["used outside it"]);

    let add = compile(|(x, y): (Floats, Floats)| x + y); // here: add
    fails(
        add((x.broadcast_to([2]), x.broadcast_to([3]))).check(),
        InvalidArgument,
        &["[2] and [3]", &here("add")],
    );
    fails(add((x.clone(), x.reshape([3]))).check(), InvalidArgument, &["reshape"]);
    fails(
        add((x.clone(), Device::open_async("cpu").await?.scalar(1.0))).check(),
        InvalidArgument,
        &["another device"],
    );
    assert_eq!(add((x.clone(), x)).item_async().await?, 4.0);
    Ok(())
}

async fn a_fault_names_its_line_and_spoils_one_call(device: Device) -> Result<()> {
    let pick = |(x, i): (Floats, Array<u32>)| (x.take(&i, 0).cumsum(0), -x); // here: pick
    let (pick, x) = (compile(pick), device.array(&[1.0, 2.0], [2]));
    for indices in [[0, 1, 1], [7, 0, 8], [1, 1, 0]] {
        for (index, (picked, other)) in
            indices.map(|index| (index, pick((x.clone(), device.array(&[index], [1])))))
        {
            assert_eq!(other.to_vec_async().await?, [-1.0, -2.0]);
            match picked.item_async().await {
                outcome if index > 1 => fails(outcome, Fault, &[&format!("no index {index}"), &here("pick")]),
                outcome => assert_eq!(outcome?, 1.0 + index as f32),
            }
        }
    }
    let spoiled = x.take(&device.array(&[0, 5], [2]), 0);
    fails(pick((spoiled, device.array(&[0], [1]))).1.to_vec_async().await, Fault, &["no index 5"]);
    Ok(())
}

async fn temporaries_share_memory(device: Device) -> Result<()> {
    let (chain, bytes) = (compile(|x: Floats| (0..20).fold(x, |x, _| x.cummax(0).flip(0))), 1 << 20);
    assert_eq!(
        chain(Array::arange(&device, 0.0, (bytes / 4) as f32, 1.0)).min().item_async().await?,
        262_143.0
    );
    assert!(device.statistics().peak_bytes() < 6 * bytes, "{:?}", device.statistics());
    drop(chain);
    assert_eq!(device.statistics().bytes_in_use(), 0);
    Ok(())
}

async fn threads_share_one_function(device: Device) -> Result<()> {
    let step = compile(|x: Array<u32>| x.cumsum(0).flip(0).slice(..1).broadcast_to([2]) % 1000);
    let run = |start: u32| (0..30).fold(device.array(&[start; 2], [2]), |x, _| step(x)).to_vec().unwrap();
    std::thread::scope(|scope| {
        for (start, thread) in [1, 2, 3, 4].map(|start| (start, scope.spawn(move || run(start)))) {
            assert_eq!(thread.join().unwrap(), [((u64::from(start) << 30) % 1000) as u32; 2]);
        }
    });
    Ok(())
}
