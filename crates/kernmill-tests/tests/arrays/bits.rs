//! Every use of one array sees the same bits, however it is fused and whenever it is read.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill_testkit::{cases, fails, share};
use proptest::prelude::{Just, Strategy, prop};
use proptest::test_runner::TestRunner;

use crate::programs::config;

cases![
    random_programs_in_random_orders,
    each_row_has_its_own_maximum,
    a_sum_keeps_its_order_when_its_input_is_stored,
    threads_see_one_sum,
    fast_math_is_ignored,
    a_function_cannot_ask_about_its_thread,
];

type Floats = Array<f32>;
/// An operation, how far back its two operands are, and a number that it uses as it likes.
type Instruction = (usize, [usize; 2], usize);

const SHAPES: [[usize; 3]; 6] =
    [[32, 1, 10], [128, 6, 2], [3, 40, 12], [2, 3, 700], [260, 4, 5], [4, 64, 64]];
/// The operations before this may add in any order. The rest give one result for given operands.
const FIRST_EXACT: usize = 6;
const OPERATIONS: usize = 15;

fn normal(device: &Device, shape: &[usize]) -> Floats {
    let array = Array::normal(device, shape, RandomKey::new(3));
    eval(&array).unwrap();
    array
}

fn bits(array: &Floats) -> Vec<u32> {
    array.to_vec().unwrap().into_iter().map(f32::to_bits).collect()
}

fn apply(operation: usize, x: &Floats, y: &Floats, number: usize) -> Floats {
    let axis = (number % 3) as isize;
    let other_axes = [(axis + 1) % 3, (axis + 2) % 3];
    match operation {
        0 | 1 => x.sum_axis(Keep(axis)),
        2 => x.sum_axis(Keep(other_axes)),
        3 => x.reduce_axis(Keep(axis), 0.0, device_fn!(|a: f32, b: f32| a + b)),
        4 => x.softmax(axis),
        5 => x.matmul(&x.slice(0).transpose().slice((.., ..x.shape()[1].min(12)))),
        6 | 7 => x - y,
        8 => x * y,
        9 => x * 0.3 + 0.7,
        10 => (x.abs() + 0.5).sqrt().recip(),
        11 => (x.cast::<bf16>() * y.cast::<bf16>()).cast(),
        12 => x.max_axis(Keep(axis)),
        13 => x.swap_axes(other_axes[0], other_axes[1]),
        _ => x.slice_axis(axis, Step(.., -2)),
    }
}

/// The places among the arrays so far of an instruction's operands.
fn operands(count: usize, back: [usize; 2]) -> [usize; 2] {
    back.map(|back| (count - 1).saturating_sub(back))
}

/// The input and each instruction's result, evaluated in this `order`. One that does not suit the shapes gives the input.
fn run(
    (input, Setting(program), Setting(order)): (Floats, Setting<Vec<Instruction>>, Setting<Vec<usize>>),
) -> Vec<Floats> {
    let mut arrays = vec![input];
    for (operation, back, number) in program {
        let [x, y] = operands(arrays.len(), back).map(|place| &arrays[place]);
        let result = apply(operation, x, y, number);
        arrays.push(if result.check().is_ok() && result.len() < 50_000 { result } else { arrays[0].clone() });
    }
    order.into_iter().for_each(|place| eval(&arrays[place]).unwrap());
    arrays
}

/// Each exact result must be what its operation makes of the operands' elements, as those are finally read.
async fn random_programs_in_random_orders(device: Device) -> Result<()> {
    const LEN: usize = 8;
    let program = prop::collection::vec((0..OPERATIONS, [0..2usize, 0..4], 0..3usize), LEN);
    let order =
        (Just(Vec::from_iter(1..=LEN)).prop_shuffle(), 0..2usize).prop_map(|(mut order, is_fused)| {
            // With the last result first, the most is fused, and so computed again.
            order.splice(..0, (is_fused == 1).then_some(LEN));
            order
        });
    let compiled = compile(run);
    let cases = (prop::sample::select(&SHAPES[..]), program, order, proptest::bool::ANY);
    let outcome =
        TestRunner::new(config(share(&device, 12))).run(&cases, |(shape, program, order, is_compiled)| {
            let inputs = (normal(&device, &shape), Setting(program.clone()), Setting(order));
            let arrays = if is_compiled { compiled(inputs) } else { run(inputs) };
            for (k, &(operation, back, number)) in program.iter().enumerate() {
                let [x, y] = operands(k + 1, back).map(|place| &arrays[place]);
                let expected = apply(operation, x, y, number);
                if operation >= FIRST_EXACT && expected.check().is_ok() && expected.len() < 50_000 {
                    let canonical = |array: &Floats| bits(&array.is_nan().select(f32::NAN, array));
                    let is_same = bits(&expected) == bits(&arrays[k + 1]);
                    proptest::prop_assert!(
                        is_same || canonical(&expected) == canonical(&arrays[k + 1]),
                        "step {k}"
                    );
                }
            }
            Ok(())
        });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    Ok(())
}

async fn each_row_has_its_own_maximum(device: Device) -> Result<()> {
    for shape in [[32, 10], [3, 1500]] {
        let x = normal(&device, &shape);
        let shares = x.softmax(1);
        let greatest = shares.max_axis(Keep(1));
        eval(&greatest)?;
        assert!(shares.equal(&greatest).any_axis(1).all().item_async().await?);

        let (loss, gradient) = value_and_grad(&x, |x| x.softmax(1).max_axis(1).mean());
        loss.item_async().await?;
        assert!(gradient.not_equal(0.0).any_axis(1).all().item_async().await?);
    }
    Ok(())
}

/// The first kernel takes the two reduced axes as one, four elements at a time. The second cannot.
async fn a_sum_keeps_its_order_when_its_input_is_stored(device: Device) -> Result<()> {
    for shape in [[128, 6, 2], [3, 250, 6]] {
        let terms = normal(&device, &shape).swap_axes(1, 2) * 3.0;
        let sums = terms.sum_axis([1, 2]);
        let negated = bits(&-&sums);
        eval(&terms)?;
        assert_eq!(negated, bits(&-device.array(&sums.to_vec_async().await?, [shape[0]])));
    }
    Ok(())
}

async fn threads_see_one_sum(device: Device) -> Result<()> {
    let x = normal(&device, &[32, 10]);
    for _ in 0..20 {
        let sums = x.sum_axis(Keep(1));
        let uses = [&sums * 1.0, sums.broadcast_to([32, 10]) * 1.0, sums.clone()];
        std::thread::scope(|scope| uses.iter().for_each(|array| drop(scope.spawn(move || eval(array)))));
        uses.iter().for_each(|array| assert_eq!(bits(&array.slice((.., ..1))), bits(&sums)));
    }
    Ok(())
}

#[device(fast_math)]
fn tripled(x: f32) -> f32 {
    x * 3.0
}

#[device(fast_math)]
fn lessened(x: f32) -> f32 {
    x - 0.3
}

/// If they were fused, each of these would differ from the same steps on the host.
async fn fast_math_is_ignored(device: Device) -> Result<()> {
    let x = Array::full(&device, [2, 2], 0.1f32);
    eval(&x)?;
    for input in [x.clone(), x.matmul(&Array::eye(&device, 2))] {
        let result = input.map(device_fn!(tripled)).map(device_fn!(lessened));
        assert_eq!(result.to_vec_async().await?, [lessened(tripled(0.1)); 4]);
    }
    Ok(())
}

async fn a_function_cannot_ask_about_its_thread(device: Device) -> Result<()> {
    let x = normal(&device, &[2, 2]);
    for input in [x.clone(), x.matmul(&x)] {
        let result = input.map(device_fn!(|x: f32| x + thread::index() as f32));
        fails(result.to_vec_async().await, kernmill::ErrorKind::Compile, &["`thread`", "`arange`"]);
    }
    Ok(())
}
