//! The parts of the library whose own tests block, by their async calls alone.

use std::time::Duration;

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::ops::Mode;
use kernmill::prelude::*;
use kernmill::train::{Adam, cross_entropy};
use kernmill_testkit::arrays::{close, random, viewed};
use kernmill_testkit::{cases, fails, marked};
use ndarray::ArrayD;

cases![
    sort_sum_and_print,
    ragged_products,
    long_scans_and_sorts,
    transforms_and_convolutions,
    a_compiled_step_trains,
    a_pipeline_gives_every_item_and_then_a_fault,
    a_timed_flush_needs_no_thread,
    a_lost_device_opens_again,
    a_kernel_prints_to_the_console,
];

async fn sort_sum_and_print(device: Device) -> Result<()> {
    let x = device.array(&[3.0f32, 1.0, 2.5], [3]);
    assert_eq!(
        (x.sort(0).to_string_async().await?, x.sum().item_async().await?),
        ("[1.  2.5 3. ]".to_string(), 6.5)
    );
    assert_eq!(x.extract_async(&x.greater(2.0)).await.to_vec_async().await?, [3.0, 2.5]);
    Ok(())
}

async fn ragged_products(device: Device) -> Result<()> {
    for [m, k, n] in [[67, 33, 9], [5, 1030, 3], [1, 45, 130]] {
        let [a, b] = [[m, k], [k, n]].map(|shape| random::<i32>(&shape, shape[0]).mapv(|x| x as f32));
        let exact =
            ArrayD::from_shape_fn(&[m, n][..], |at| (0..k).map(|j| a[[at[0], j]] * b[[j, at[1]]]).sum());
        close("matmul", &viewed(&device, &a, 0).matmul(&viewed(&device, &b, 1)), &exact, 0.0, 0.0).await?;
    }
    Ok(())
}

async fn long_scans_and_sorts(device: Device) -> Result<()> {
    let mut rng = Rng::new(1, 0);
    let keys = Vec::from_iter((0..20_001).map(|_| rng.next_u32() % 5000));
    let (x, mut order) = (device.array(&keys, [keys.len()]), Vec::from_iter(0..keys.len() as u32));
    order.sort_by_key(|&k| keys[k as usize]);
    assert!(x.argsort(0).to_vec_async().await? == order);
    let sums = keys.iter().scan(0, |sum, key| Some(*sum + key).inspect(|&next| *sum = next));
    assert!(x.cumsum(0).to_vec_async().await?.into_iter().eq(sums));
    Ok(())
}

async fn transforms_and_convolutions(device: Device) -> Result<()> {
    for len in [64, 60, 17] {
        let x = Vec::from_iter((0..len).map(|k| (k * k % 7) as f32));
        let term = |k: usize, j: usize| {
            Complex::cis(-std::f64::consts::TAU * (j * k) as f64 / len as f64) * f64::from(x[j])
        };
        for (k, z) in device.array(&x, [len]).fft(0).to_vec_async().await?.into_iter().enumerate() {
            let exact: Complex<f64> = (0..len).map(|j| term(k, j)).sum();
            assert!((Complex::<f64>::new(z.re.into(), z.im.into()) - exact).norm() < 1e-4, "{k} of {len}");
        }
    }
    let filtered =
        Array::arange(&device, 1.0f32, 7.0, 1.0).convolve(&Array::ones(&device, [3]), 0, Mode::Valid);
    assert_eq!(filtered.to_vec_async().await?, [6.0, 9.0, 12.0, 15.0]);
    Ok(())
}

async fn a_compiled_step_trains(device: Device) -> Result<()> {
    let step = compile(|(mut logits, mut adam, labels): (Array<f32>, Adam, Array<u32>)| {
        let slopes = grad(&logits, |logits| cross_entropy(logits, &labels));
        adam.step(&mut logits, &slopes, 0.1).map(|()| (logits, adam))
    });
    let (mut logits, labels) = (Array::zeros(&device, [3, 4]), device.array(&[2, 0, 3], [3]));
    let mut adam = Adam::new(&logits);
    for _ in 0..40 {
        (logits, adam) = step((logits, adam, labels.clone()))?;
    }
    assert_eq!(logits.argmax_axis(1).to_vec_async().await?, [2, 0, 3]);
    Ok(())
}

#[kernel]
fn pair_sums(x: &[u8], y: &mut [u16]) {
    let i = thread::index();
    assert!(x[i + 1] != 255); // here: fault
    y[i] = x[i] as u16 + x[i + 1] as u16;
}

fn stage(input: &Slice<u8>, output: &mut Slice<u16>) -> Result<usize> {
    pair_sums(input, output).launch(input.len() - 1).map(|()| input.len() - 1)
}

async fn a_pipeline_gives_every_item_and_then_a_fault(device: Device) -> Result<()> {
    let (mut producer, mut consumer) = Pipeline::builder(&device).chunk(15).history(1).build(stage)?.split();
    let (x, mut pushed, mut y, mut out) = (Vec::from_iter(0..=255), 0, vec![], [0; 7]);
    let outcome = loop {
        pushed += producer.try_push(&x[pushed..x.len().min(pushed + 4)]).unwrap_or(0);
        if pushed == x.len() {
            _ = producer.flush();
        }
        match consumer.try_pull(&mut out) {
            std::task::Poll::Ready(Ok(len)) => y.extend_from_slice(&out[..len]),
            std::task::Poll::Ready(outcome) => break outcome,
            std::task::Poll::Pending if pushed >= y.len() + 30 || pushed == x.len() => {
                consumer.progress().await
            }
            std::task::Poll::Pending => {}
        }
    };
    fails(outcome, Fault, &[&marked("library.rs", include_str!("library.rs"), "fault")]);
    assert_eq!(y, Vec::from_iter((0..254).map(|k| 2 * k + 1)));
    Ok(())
}

async fn a_timed_flush_needs_no_thread(device: Device) -> Result<()> {
    let (mut producer, mut consumer) =
        Pipeline::builder(&device).flush_after(Duration::from_millis(5)).build(stage)?.split();
    producer.push_async(&[1, 2]).await?;
    assert_eq!(consumer.slot_async().await?.as_deref(), Some(&[3][..]));
    let mut slot = producer.slot_async().await?;
    slot[..2].copy_from_slice(&[5, 6]);
    slot.send(2)?;
    assert_eq!(consumer.slot_async().await?.as_deref(), Some(&[11][..]));
    Ok(())
}

async fn a_lost_device_opens_again(device: Device) -> Result<()> {
    let x = device.upload(&[1u32])?;
    device.destroy();
    fails(x.read_async().await, DeviceLost, &[]);
    assert_eq!(Device::open_async(device.name()).await?.upload(&[2u32])?.read_async().await?, [2]);
    Ok(())
}

/// The driver looks for its line.
async fn a_kernel_prints_to_the_console(device: Device) -> Result<()> {
    #[kernel]
    fn greet(x: &[u32]) {
        println!("a kernel says {}", x[0]);
    }
    greet(&device.upload(&[42])?).launch(1)?;
    device.sync_async().await
}
