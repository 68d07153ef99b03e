//! What the passes make of small kernels. Speed rests on these, and results would not show their loss.

extern crate kernmill_compiler as kernmill;

use kernmill::ir::{self, Kernel, Space, Stmt};
use kernmill::lang::arguments::{Arguments, header, set_double_word};
use kernmill::lang::data::Data;
use kernmill::lang::description::{Callee, Describe, TwinOf};
use kernmill::lower::Shape;
use kernmill::pipeline::{Layout, Prepared, Program, Target, Variant};
use kernmill::thread;
use kernmill_macros::device;

/// Compiles a function of `(&[f32], &mut [f32])` for a GPU, as for a launch with these lengths.
fn compile<F, A, D: Describe>(
    _: F,
    _twin: impl TwinOf<F, A, (), D>,
    threads: u64,
    lens: [usize; 2],
) -> Program {
    let Callee::Function(function) = D::callee() else { unreachable!() };
    let mut arguments = Arguments::new(function);
    arguments.buffer("x", &f32::TYPE, false, lens[0], None);
    arguments.buffer("y", &f32::TYPE, true, lens[1], None);
    set_double_word(&mut arguments.words, header::THREADS, threads);
    let prepared = Prepared::new(&arguments, Shape::plain(1, [1; 3]), None).unwrap();
    let layout =
        Layout { workgroup: [256, 1, 1], flat: true, folded: false, aligned: true, large: threads > 1 << 18 };
    prepared.program(&Variant { proofs: prepared.prove(&arguments.words, 0), layout }, Target::Ptx).unwrap()
}

fn count(kernel: &Kernel, test: impl Fn(&Stmt) -> bool) -> usize {
    let mut count = 0;
    ir::walk(&kernel.body, &mut |stmt| count += usize::from(test(stmt)));
    count
}

#[device]
fn saxpy(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += 2.0 * x[i];
}

#[test]
fn checks_go_exactly_when_the_launch_cannot_fail_them() {
    let can_fault = |threads, lens| compile(saxpy, saxpy::twin, threads, lens).can_fault;
    assert_eq!(
        [can_fault(9, [9, 9]), can_fault(9, [8, 9]), can_fault(9, [9, 8]), can_fault(8, [9, 9])],
        [false, true, true, false]
    );
}

#[device]
fn guarded_saxpy(x: &[f32], y: &mut [f32]) {
    if thread::index() >= y.len() {
        return;
    }
    saxpy(x, y);
}

#[test]
fn a_large_elementwise_launch_moves_sixteen_bytes_at_a_time() {
    for program in [
        compile(saxpy, saxpy::twin, 1 << 20, [1 << 20; 2]),
        compile(guarded_saxpy, guarded_saxpy::twin, 1 << 20, [1 << 20; 2]),
    ] {
        let wide =
            |stmt: &Stmt| matches!(stmt, Stmt::Load(values, _) | Stmt::Store(_, values) if values.len() == 4);
        assert_eq!(count(&program.kernel, wide), 3, "{}", program.kernel);
    }
}

#[device]
fn window(x: &[f32], y: &mut [f32]) {
    let (i, mut recent) = (thread::index(), [0.0; 8]);
    for (kept, value) in recent.iter_mut().zip(&x[i..i + 8]) {
        *kept = *value;
    }
    let mut step = 4;
    while step > 0 {
        (0..step).for_each(|k| recent[k] += recent[k + step]);
        step /= 2;
    }
    y[i] = recent[0];
}

#[test]
fn fixed_loops_unroll_and_their_arrays_live_in_registers() {
    let Program { kernel, can_fault, .. } = compile(window, window::twin, 100, [107, 100]);
    assert_eq!(
        (count(&kernel, Stmt::is_loop), kernel.bytes_in(&Space::Private), can_fault),
        (0, 0, false),
        "{kernel}"
    );
    assert!(compile(window, window::twin, 100, [106, 100]).can_fault);
}

#[device]
fn sum_by_chain(x: &[f32], y: &mut [f32]) {
    y[0] = x.iter().enumerate().map(|(k, value)| k as f32 * value).fold(0.0, |sum, term| sum + term);
}

#[device]
#[allow(clippy::needless_range_loop)]
fn sum_by_loop(x: &[f32], y: &mut [f32]) {
    let mut sum = 0.0;
    for k in 0..x.len() {
        sum += k as f32 * x[k];
    }
    y[0] = sum;
}

#[test]
fn an_iterator_chain_is_no_longer_than_its_loop() {
    let (chain, plain) = (
        compile(sum_by_chain, sum_by_chain::twin, 1, [9, 1]).kernel,
        compile(sum_by_loop, sum_by_loop::twin, 1, [9, 1]).kernel,
    );
    assert!(ir::size(&chain.body) <= ir::size(&plain.body), "{chain}\n{plain}");
}

/// A struct's fields are loaded in the order of their names, which is often backwards.
#[device]
fn pairs_backwards(x: &[f32], y: &mut [f32]) {
    let at = 2 * thread::index();
    let (second, first) = (x[at + 1], x[at]);
    (y[at + 1], y[at]) = (first, second);
}

#[test]
fn neighbours_are_joined_in_any_order() {
    let kernel = compile(pairs_backwards, pairs_backwards::twin, 9, [18, 18]).kernel;
    let of_two =
        |stmt: &Stmt| matches!(stmt, Stmt::Load(values, _) | Stmt::Store(_, values) if values.len() == 2);
    assert_eq!((count(&kernel, of_two), count(&kernel, |stmt| stmt.access().is_some())), (2, 2));
}
