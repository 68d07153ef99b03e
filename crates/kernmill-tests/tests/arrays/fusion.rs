//! How many kernels, compilations and bytes things take.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::arrays::{kernels, random};
use kernmill_testkit::{cases, takes_full_sweeps, unchecked};

cases![
    chains_and_views_are_one_kernel,
    rows_are_read_once,
    what_is_costly_is_computed_once,
    a_hundred_shapes_take_a_handful_of_compilations,
    a_steady_loop_compiles_and_allocates_nothing,
    temporaries_share_memory,
    long_chains_evaluate_and_drop_on_a_small_stack if |device| takes_full_sweeps(device) && unchecked(device),
    a_users_kernel_joins_the_graph,
    threads_may_share_an_unevaluated_array,
];

fn matrix(device: &Device, rows: usize, columns: usize) -> Array<f32> {
    Array::from_ndarray(device, &random(&[rows, columns], rows))
}

fn chain(a: &Array<f32>, b: &Array<f32>) -> Array<f32> {
    (a * b + 1.0).tanh() * (-a * a).exp() + 0.5 * b
}

fn layer_norm(x: &Array<f32>, gain: &Array<f32>) -> Array<f32> {
    let centred = x - x.mean_axis(-1).reshape([x.shape()[0], 1]);
    &centred / (centred.square().mean_axis(Keep(-1)) + 1e-5).sqrt() * gain
}

async fn chains_and_views_are_one_kernel(device: Device) -> Result<()> {
    let (a, b) = (matrix(&device, 40, 60), matrix(&device, 60, 40));
    let rows = device.array(&[3, 1, 2], [3]);
    for (k, array) in [
        chain(&a, &b.transpose()),
        chain(&a.flip(0).slice((Step(.., 2), 1..41)), &b.slice(7)).transpose().flatten().exp(),
        chain(&a, &a).sum(),
        (chain(&a, &a).transpose().sum_axis(0) * 2.0).sqrt(),
        a.mean_axis(0) + a.max_axis(0),
        a.argmax_axis(1).cast(),
        a.variance_axis(1),
        a.take(&(&rows + 1), 0).relu().sum_axis(1),
        Array::normal(&device, [9, 60], RandomKey::new(0)) * Array::linspace(&device, 0.0, 1.0, 60)
            + Array::eye(&device, 60).slice(..9),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(kernels(array), 1, "{k}");
        assert_eq!(kernels(array), 0, "{k}");
    }
    assert_eq!(kernels(&a.reshape([60, 40]).expand_dims(0)), 0);
    assert_eq!(kernels(&Array::concatenate(&device, [a.exp(), a.sin()], 1)), 2);
    // A long sum finishes in a second, small kernel.
    let long = matrix(&device, 400, 400);
    assert_eq!(kernels(&chain(&long, &long).mean()), 2);
    Ok(())
}

async fn rows_are_read_once(device: Device) -> Result<()> {
    for (rows, columns) in [(7, 10), (50, 1000), (3, 4096)] {
        let (x, gain) = (matrix(&device, rows, columns), matrix(&device, 1, columns));
        let powers = (&x - x.max_axis(Keep(1))).exp();
        for array in [
            &powers / powers.sum_axis(Keep(1)),
            layer_norm(&x, &gain),
            x.softmax(-1),
            x.log_softmax(1),
            x.softmax(0),
        ] {
            assert_eq!(kernels(&array), 1);
        }
    }
    Ok(())
}

async fn what_is_costly_is_computed_once(device: Device) -> Result<()> {
    let mut u = matrix(&device, 1, 300).flatten();
    for _ in 0..30 {
        u = (u.slice(2..) + u.slice(..u.len() - 2)) * 0.25 + u.slice(1..u.len() - 1) * 0.5;
    }
    assert_eq!(kernels(&u), 30);

    let shared = chain(&u, &u);
    let (before, [top, sum]) = (device.statistics().launches(), [shared.max(), shared.sum()]);
    eval((&top, &sum))?;
    assert_eq!((device.statistics().launches() - before, kernels(&shared)), (3, 0));
    Ok(())
}

async fn a_hundred_shapes_take_a_handful_of_compilations(device: Device) -> Result<()> {
    type Work = fn(&Array<f32>) -> Array<f32>;
    let works: [(Work, u64); 3] = [(|x| chain(x, x), 3), (|x| x + x.slice(0), 4), (|x| x.sum_axis(1), 12)];
    for (work, most) in works {
        let before = device.statistics().compilations();
        (0..100).try_for_each(|k| eval(&work(&matrix(&device, 2 + k % 7, 100 + 3 * k))))?;
        assert!(
            device.statistics().compilations() - before <= most,
            "{}",
            device.statistics().compilations() - before
        );
    }
    Ok(())
}

/// The state is never evaluated by name, and the scalar changes each time.
async fn a_steady_loop_compiles_and_allocates_nothing(device: Device) -> Result<()> {
    let (mut state, mut expected, mut settled) = (Array::<f32>::zeros(&device, [30, 30]), 0.0, None);
    for turn in 0..300 {
        (state, expected) = (&state * 0.5 + turn as f32, expected * 0.5 + turn as f32);
        assert!((state.mean().item_async().await? - expected).abs() <= 1e-5 * expected);
        let now = device.statistics();
        if turn > 5 {
            assert_eq!(
                *settled.get_or_insert((now.compilations(), now.allocations())),
                (now.compilations(), now.allocations())
            );
        }
    }
    assert!(device.statistics().launches() <= 600);
    Ok(())
}

async fn temporaries_share_memory(device: Device) -> Result<()> {
    let (a, b, bytes) = (matrix(&device, 256, 256), matrix(&device, 256, 256), 4 << 16);
    eval(&chain(&a, &b))?;
    assert_eq!(device.statistics().peak_bytes(), 3 * bytes);
    let many = (0..20).fold(b, |x, _| x.slice_update(0, 1.0) + &a);
    assert!(kernels(&many) >= 20);
    assert_eq!(device.statistics().peak_bytes(), 3 * bytes);
    Ok(())
}

async fn long_chains_evaluate_and_drop_on_a_small_stack(device: Device) -> Result<()> {
    let work = move || {
        let one = device.array(&[1u32; 3], [3]);
        let sum = (0..100_000).fold(one.clone(), |sum, _| sum + &one);
        drop((0..100_000).fold(one.broadcast_to([1 << 20, 3]).slice(0), |x, _| x.flip(0)));
        drop((0..1000).fold(one.broadcast_to([1 << 20, 3]), |x, _| !x));
        sum.to_vec()
    };
    assert_eq!(
        std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap()?,
        [100_001; 3]
    );
    Ok(())
}

#[kernel]
fn spread(x: &[f32], places: &[u8], out: &mut [f32]) {
    let i = thread::index();
    out[places[i] as usize] = x[i];
}

async fn a_users_kernel_joins_the_graph(device: Device) -> Result<()> {
    let (x, places) = (device.array(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]), Array::arange(&device, 0u8, 8, 2));
    eval(&Array::full(&device, [8], 9.0f32))?;
    let spaced = Array::custom("spread", (&(x.transpose() * 2.0), &places), [2, 4], |(x, places), out| {
        spread(x, places, out).launch(x.len())
    });
    assert_eq!((spaced + 1.0).to_vec_async().await?, [3.0, 1.0, 7.0, 1.0, 5.0, 1.0, 9.0, 1.0]);

    let mut out = device.zeros(8)?;
    spread(&x.buffer()?, &places.buffer()?, &mut out).launch(4)?;
    let (array, allocations) = (out.into_array([8]), device.statistics().allocations());
    let mut copy = array.clone().into_buffer()?;
    copy.fill(0.0)?;
    assert!(device.statistics().allocations() <= allocations + 1);
    let before = device.statistics().bytes_in_use();
    let moved = array.into_buffer()?;
    assert_eq!(
        (moved.read_async().await?, device.statistics().bytes_in_use()),
        (vec![1.0, 0.0, 2.0, 0.0, 3.0, 0.0, 4.0, 0.0], before)
    );
    Ok(())
}

async fn threads_may_share_an_unevaluated_array(device: Device) -> Result<()> {
    for turn in 0..20 {
        let shared = (Array::arange(&device, 0, 100, 1) + turn).pad([(0, 1)], 0);
        let sum = |k: i32| (&shared * k).sum().item();
        let sums = std::thread::scope(|scope| {
            [1, 2, 3, 4].map(|k| scope.spawn(move || sum(k))).map(|thread| thread.join().unwrap().unwrap())
        });
        assert_eq!(sums, [1, 2, 3, 4].map(|k| k * (4950 + 100 * turn)));
    }
    Ok(())
}
