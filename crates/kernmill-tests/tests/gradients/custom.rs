//! Custom operations with several outputs, and users' backward functions.

use kernmill::ErrorKind::*;
use kernmill::array::{Custom, Frozen, Output, with_backward};
use kernmill::prelude::*;
use kernmill::tile::Tensor;
use kernmill::{Result, recompute};
use kernmill_testkit::arrays::kernels;
use kernmill_testkit::{cases, fails, marked};

cases![
    several_outputs_share_one_launch_and_one_backward_function,
    a_tensor_input_is_read_where_it_lies,
    a_gradient_that_would_be_missed_is_an_error,
    recomputing_gives_the_same_gradients,
    a_profile_names_operations_shapes_and_lines,
];

#[kernel]
fn powers(x: &[f32], squares: &mut [f32], cubes: &mut [f32]) {
    let i = thread::index();
    squares[i] = x[i] * x[i];
    cubes[i] = x[i] * x[i] * x[i];
}

type Pair = (Array<f32>, Array<f32>);

fn square_and_cube(x: &Array<f32>) -> Pair {
    let outputs = (Output::new(x.shape()), Output::new(x.shape()));
    let both = Custom::new("powers", x, outputs)
        .pure()
        .compute(|x, (squares, cubes)| powers(x, squares, cubes).launch_each());
    with_backward("powers", x, both, |x, (squares, _), seeds| x * &seeds.0 * 2.0 + squares * &seeds.1 * 3.0)
}

async fn several_outputs_share_one_launch_and_one_backward_function(device: Device) -> Result<()> {
    let x = device.array(&[1.0f32, 2.0], [2]);
    let (squares, cubes) = square_and_cube(&x);
    assert_eq!((kernels(&squares), kernels(&cubes), cubes.to_vec()?), (1, 0, vec![1.0, 8.0]));
    let total = |x: &Array<f32>| {
        let (squares, cubes) = square_and_cube(x);
        (squares * 10.0 + cubes).sum()
    };
    assert_eq!(grad(&x, total).to_vec()?, [23.0, 52.0]);
    assert_eq!(grad(&x, |x| square_and_cube(x).1.sum()).to_vec()?, [3.0, 12.0]);
    assert_eq!(grad(&x, |x| grad(x, total).sum()).to_vec()?, [26.0, 32.0]);
    Ok(())
}

#[kernel]
fn diagonal(x: Tensor<f32, 2>, out: &mut [f32]) {
    out[thread::index()] = x[[thread::index(); 2]];
}

fn diagonal_of(x: &Array<f32>) -> Array<f32> {
    Custom::new("diagonal", x.as_tensor(), Output::new([2]))
        .pure()
        .compute(|x, out| diagonal(x, out).launch_each())
}

async fn a_tensor_input_is_read_where_it_lies(device: Device) -> Result<()> {
    let x = device.array(&[0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0], [3, 3]);
    for (view, expected, launches) in [(x.slice((1.., ..2)), [3.0, 7.0], 1), (x.flip(1), [2.0, 4.0], 2)] {
        let result = diagonal_of(&view);
        assert_eq!((kernels(&result), result.to_vec()?), (launches, expected.to_vec()));
    }
    fails(diagonal_of(&x.flatten()).check(), InvalidArgument, &["diagonal: [9]", "2 axes"]);
    let gradient = grad(&x, |x| diagonal_of(&x.slice((1.., 1..))).square().sum());
    assert_eq!(gradient.to_vec()?, [0.0, 0.0, 0.0, 0.0, 8.0, 0.0, 0.0, 0.0, 16.0]);
    let broadcast = grad(&x, |x| diagonal_of(&x.slice(..1).broadcast_to([2, 3])).sum());
    fails(broadcast.check(), InvalidArgument, &["diagonal", "reads a broadcast"]);
    Ok(())
}

async fn a_gradient_that_would_be_missed_is_an_error(device: Device) -> Result<()> {
    let params = (device.scalar(2.0f32), device.scalar(3.0f32));
    let captured = grad(&params, |(x, y)| {
        let y = y.clone();
        recompute(x, move |x| x * &y)
    });
    fails(captured.1.check(), InvalidArgument, &["recompute", "not among its inputs"]);
    let derived = grad(&params.0, |x| {
        let twice = x * 2.0;
        recompute(x, move |x| x * &twice)
    });
    fails(derived.check(), InvalidArgument, &["recompute", "not among its inputs"]);
    let forgotten = grad(&params, |(x, y)| with_backward("product", x, x * y, |_, _, seed| seed.clone()));
    fails(forgotten.1.check(), InvalidArgument, &["product", "not among its inputs"]);
    let short = grad(&vec![params.0], |all| with_backward("first", all, all[0].exp(), |_, _, _| vec![]));
    fails(short[0].check(), InvalidArgument, &["in the place of each input"]);
    Ok(())
}

async fn recomputing_gives_the_same_gradients(device: Device) -> Result<()> {
    let (x, powers) = (device.array(&[1.0f32, 2.0], [2]), device.array(&[2u32, 3], [2]));
    let loss = |x: &Array<f32>| {
        let (cubes, scaled) =
            recompute(&(x.clone(), powers.clone()), |(x, powers)| (x * x * x, x * powers.cast::<f32>()));
        (cubes + scaled).sum()
    };
    assert_eq!(grad(&x, loss).to_vec()?, [5.0, 15.0]);
    assert_eq!(grad(&x, |x| grad(x, loss).sum()).to_vec()?, [6.0, 12.0]);
    let through_frozen = |x: &Array<f32>| recompute(&(x.clone(), Frozen(x * 2.0)), |(a, b)| a * &b.0).sum();
    assert_eq!(grad(&x, through_frozen).to_vec()?, [4.0, 8.0]);
    Ok(())
}

async fn a_profile_names_operations_shapes_and_lines(device: Device) -> Result<()> {
    fn work(x: Array<f32>) -> Array<f32> {
        (x.matmul(&x) + 1.0).tanh() // here: work
    }
    let line = marked("custom.rs", include_str!("custom.rs"), "work");
    let x = device.array(&[1.0; 9], [3, 3]);
    for work in [&work as &dyn Fn(_) -> _, &compile(work)] {
        eval(&work(x.clone()))?;
        let kernels = device.profile(|| eval(&work(x.clone())))?.kernels();
        assert!(
            kernels[0].name().contains(": matmul, +, tanh -> [3, 3] (") && kernels[0].name().contains(&line),
            "{kernels:?}"
        );
    }
    Ok(())
}
