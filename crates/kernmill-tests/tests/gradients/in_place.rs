//! What may be written in place, and above all what may not.

use kernmill::ErrorKind::*;
use kernmill::Result;
use kernmill::prelude::*;
use kernmill::train::{Adam, Sgd, cross_entropy};
use kernmill_testkit::{cases, fails, marked, unchecked};

cases![
    windows_move_along_any_axis,
    a_bad_window_names_its_line,
    windows_have_gradients,
    an_update_spares_whatever_still_has_the_array,
    an_unshared_array_is_updated_without_a_copy if unchecked,
    a_compiled_update_spares_a_clone_and_a_constant,
    a_compiled_step_spares_a_clone,
    a_compiled_step_needs_no_second_model if unchecked,
    logits_that_are_kept_are_not_overwritten,
];

async fn windows_move_along_any_axis(device: Device) -> Result<()> {
    let x = Array::arange(&device, 0u8, 12, 1).reshape([2, 3, 2]);
    let start = device.scalar(1);
    assert_eq!(x.dynamic_slice(1, &start, 2).to_vec()?, [2, 3, 4, 5, 8, 9, 10, 11]);
    assert_eq!(x.dynamic_slice(-1, &start, 1).to_vec()?, [1, 3, 5, 7, 9, 11]);
    assert_eq!(x.dynamic_update(0, &start, &x.slice(..1)).to_vec()?, [0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]);
    assert_eq!(
        x.dynamic_update(0, &device.scalar(0), &x.slice(1..)).to_vec()?,
        [6, 7, 8, 9, 10, 11, 6, 7, 8, 9, 10, 11]
    );
    assert_eq!(
        x.dynamic_update(1, &start, &x.slice((.., 2..)).flip(0)).to_vec()?,
        [0, 1, 10, 11, 4, 5, 6, 7, 4, 5, 10, 11]
    );
    Ok(())
}

async fn a_bad_window_names_its_line(device: Device) -> Result<()> {
    let here = |mark| marked("in_place.rs", include_str!("in_place.rs"), mark);
    let x = Array::<f32>::zeros(&device, [4]);
    for start in [3, u32::MAX].map(|start| device.scalar(start)) {
        let sliced = x.dynamic_slice(0, &start, 2); // here: slice
        fails(sliced.to_vec(), Fault, &["a window of 2", "length of 4", &here("slice")]);
        let updated = x.dynamic_update(0, &start, &x.slice(..2)); // here: update
        fails(updated.to_vec(), Fault, &["a window of 2", &here("update")]);
    }
    fails(x.dynamic_slice(0, &device.scalar(0), 5).check(), InvalidArgument, &["a window of 5"]);
    fails(x.dynamic_slice(0, &device.array(&[0], [1]), 1).check(), InvalidArgument, &["no axes"]);
    fails(
        x.dynamic_update(0, &device.scalar(0), &x.reshape([2, 2])).check(),
        InvalidArgument,
        &["the array's shape"],
    );
    assert_eq!(x.to_vec()?, [0.0; 4]);
    Ok(())
}

async fn windows_have_gradients(device: Device) -> Result<()> {
    let (start, weights) = (device.scalar(1), device.array(&[1.0f32, 2.0, 3.0, 4.0], [4]));
    // The zeros are replaced, so their infinite derivatives must not show.
    let params = (device.array(&[4.0f32, 0.0, 0.0, 1.0], [4]), device.array(&[7.0f32, 7.0], [2]));
    let (of_x, of_values) =
        grad(&params, |(x, values)| (x.sqrt().dynamic_update(0, &start, values) * &weights).sum());
    assert!(of_x.allclose(device.array(&[0.25, 0.0, 0.0, 2.0], [4]), 1e-6, 0.0)?);
    assert_eq!(of_values.to_vec()?, [2.0, 3.0]);
    assert_eq!(
        grad(&weights, |x| x.dynamic_slice(0, &start, 2).square().sum()).to_vec()?,
        [0.0, 4.0, 6.0, 0.0]
    );
    Ok(())
}

async fn an_update_spares_whatever_still_has_the_array(device: Device) -> Result<()> {
    type Keeper = fn(&Array<i32>) -> Array<i32>;
    let keepers: [Keeper; 4] =
        [Array::clone, |x| x + 0, |x| x.reshape([1, 3]), |x| x.cumsum(0) - x.cumsum(0) + x];
    for (keep, is_evaluated) in keepers.into_iter().flat_map(|keep| [(keep, false), (keep, true)]) {
        let mut x = device.array(&[1, 2, 3], [3]);
        let kept = keep(&x);
        if is_evaluated {
            eval(&kept)?;
        }
        x = x.dynamic_update(0, &device.scalar(1), &device.array(&[9], [1]));
        assert_eq!((x.to_vec()?, kept.to_vec()?), (vec![1, 9, 3], vec![1, 2, 3]));
    }
    Ok(())
}

fn append((cache, start): (Array<f32>, Array<u32>)) -> (Array<f32>, Array<u32>) {
    (cache.dynamic_update(0, &start, &(&start + 1).cast().reshape([1])), start + 1)
}

async fn an_unshared_array_is_updated_without_a_copy(device: Device) -> Result<()> {
    const LEN: usize = 1 << 20;
    for append in [&append as &dyn Fn(_) -> _, &compile(append)] {
        let mut state = (Array::zeros(&device, [LEN]), device.scalar(0));
        for _ in 0..5 {
            state = append(state);
            eval(&state)?;
        }
        assert_eq!(state.0.slice(..6).to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0, 0.0]);
        assert!(device.statistics().peak_bytes() < 6 * LEN, "{:?}", device.statistics());
    }
    Ok(())
}

async fn a_compiled_update_spares_a_clone_and_a_constant(device: Device) -> Result<()> {
    let append = compile(append);
    let cache = device.array(&[0.0; 3], [3]);
    for (start, expected) in [(0, [1.0, 0.0, 0.0]), (2, [0.0, 0.0, 3.0])] {
        assert_eq!(append((cache.clone(), device.scalar(start))).0.to_vec()?, expected);
    }
    let one_hot = compile(|start: Array<u32>| {
        Array::zeros(start.device(), [3]).dynamic_update(0, &start, &start.device().array(&[1], [1]))
    });
    let both =
        compile(|(x, start): (Array<u32>, Array<u32>)| (x.dynamic_update(0, &start, &start.reshape([1])), x));
    for (start, expected) in [(0, [1, 0, 0]), (2, [0, 0, 1]), (1, [0, 1, 0])] {
        assert_eq!(one_hot(device.scalar(start)).to_vec()?, expected);
        let (new, old) = both((device.array(&[7; 3], [3]), device.scalar(start)));
        assert_eq!((new.to_vec()?[start as usize], old.to_vec()?), (start, vec![7; 3]));
    }
    Ok(())
}

fn descend((mut x, mut sgd): (Array<f32>, Sgd)) -> Result<(Array<f32>, Sgd)> {
    let gradient = grad(&x, |x| x.square().sum());
    sgd.step(&mut x, &gradient, 0.25).map(|()| (x, sgd))
}

async fn a_compiled_step_spares_a_clone(device: Device) -> Result<()> {
    let (step, x) = (compile(descend), device.array(&[8.0], [1]));
    let first = step((x.clone(), Sgd::new(&x, 0.5)))?;
    for _ in 0..2 {
        // The velocities are 16, and then 8 + 8.
        assert_eq!(step(first.clone())?.0.to_vec()?, [0.0]);
    }
    assert_eq!((x.to_vec()?, first.0.to_vec()?), (vec![8.0], vec![4.0]));
    Ok(())
}

async fn a_compiled_step_needs_no_second_model(device: Device) -> Result<()> {
    const BYTES: usize = 4 << 20;
    let step = compile(|(mut x, mut adam): (Array<f32>, Adam)| {
        let gradient = grad(&x, |x| x.square().sum());
        adam.step(&mut x, &gradient, 0.125).map(|()| (x, adam))
    });
    let x = Array::ones(&device, [BYTES / 4]);
    let adam = Adam::new(&x).betas(0.0, 0.0);
    let (x, _) = (0..4).try_fold((x, adam), |state, _| step(state))?;
    // The weights, two moments and the gradient.
    assert!(device.statistics().peak_bytes() < 4 * BYTES + BYTES / 2, "{:?}", device.statistics());
    assert!(x.allclose(0.5, 1e-5, 0.0)?);
    Ok(())
}

async fn logits_that_are_kept_are_not_overwritten(device: Device) -> Result<()> {
    let (x, labels) = (Array::<f32>::zeros(&device, [1 << 14, 4]), Array::<u8>::zeros(&device, [1 << 14]));
    let ((_, logits), gradient) = value_and_grad(&x, |x| {
        let logits = x + 1.0;
        (cross_entropy(&logits, &labels), logits)
    });
    assert!((gradient * 16384.0).allclose(device.array(&[-0.75, 0.25, 0.25, 0.25], [4]), 1e-5, 0.0)?);
    assert!(logits.allclose(1.0, 0.0, 0.0)? && x.allclose(0.0, 0.0, 0.0)?);
    Ok(())
}
