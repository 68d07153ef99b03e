//! What the passes make of small kernels. Speed rests on these, and results would not show their loss.

use kernmill::thread;
use kernmill_compiler::arguments::{LaunchArguments, header, set_double_word};
use kernmill_compiler::ir::{self, Kernel, Space, Stmt};
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::pipeline::{KernelVariant, Layout, Prepared};
use kernmill_compiler::target::{Capabilities, Program, ptx};
use kernmill_lang::abi::description::{Callee, Describe, TwinOf};
use kernmill_lang::data::Data;
use kernmill_macros::device;

fn compile<F, A, D: Describe>(
    function: F,
    twin: impl TwinOf<F, A, (), D>,
    threads: u64,
    lens: [usize; 2],
) -> Program {
    compile_for(Capabilities::CUDA, function, twin, threads, lens)
}

/// Compiles a function of `(&[f32], &mut [f32])` for a GPU, as for a launch with these lengths.
pub fn compile_for<F, A, D: Describe>(
    device: Capabilities,
    _: F,
    _twin: impl TwinOf<F, A, (), D>,
    threads: u64,
    lens: [usize; 2],
) -> Program {
    let Callee::Function(function) = D::callee() else { unreachable!() };
    let mut arguments = LaunchArguments::new(function);
    arguments.buffer("x", &f32::TYPE, false, lens[0], None);
    arguments.buffer("y", &f32::TYPE, true, lens[1], None);
    set_double_word(&mut arguments.words, header::THREADS, threads);
    let prepared = Prepared::new(&arguments, LaunchShape::plain(1, [1; 3]), None).unwrap();
    let layout =
        Layout { workgroup: [256, 1, 1], flat: true, folded: false, aligned: true, large: threads > 1 << 18 };
    prepared.program(&KernelVariant { proofs: prepared.prove(&arguments.words, 0), layout }, device).unwrap()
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
    let i = thread::index();
    let mut recent = [0.0; 8];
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
    let chain = compile(sum_by_chain, sum_by_chain::twin, 1, [9, 1]).kernel;
    let plain = compile(sum_by_loop, sum_by_loop::twin, 1, [9, 1]).kernel;
    assert!(ir::size(&chain.body) <= ir::size(&plain.body), "{chain}\n{plain}");
}

/// A struct's fields are loaded in the order of their names, which is often backwards.
#[device]
fn pairs_backwards(x: &[f32], y: &mut [f32]) {
    let at = 2 * thread::index();
    let second = x[at + 1];
    let first = x[at];
    (y[at + 1], y[at]) = (first, second);
}

#[test]
fn neighbours_are_joined_in_any_order() {
    let kernel = compile(pairs_backwards, pairs_backwards::twin, 9, [18, 18]).kernel;
    let of_two =
        |stmt: &Stmt| matches!(stmt, Stmt::Load(values, _) | Stmt::Store(_, values) if values.len() == 2);
    assert_eq!((count(&kernel, of_two), count(&kernel, |stmt| stmt.access().is_some())), (2, 2));
}

fn uses_64_bits(kernel: &Kernel) -> bool {
    kernel.mentions(|def| def.ty.bits() == 64)
}

#[device]
fn hashed(x: &[f32], y: &mut [f32]) {
    y[thread::index()] = x[thread::index() * 73856093 % 1021];
}

#[test]
fn an_index_has_64_bits_exactly_when_the_launch_needs_them() {
    let is_wide = |threads| uses_64_bits(&compile(hashed, hashed::twin, threads, [1021, 99]).kernel);
    assert_eq!([is_wide(59), is_wide(60)], [false, true]);
}

/// A neighbour that may be off the edge, a search, and a stack, all with `usize`s that change as it runs.
#[device]
fn everyday_indices(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    let wanted = x.get(i.wrapping_sub(1)).copied().unwrap_or(x[i - 2]);
    let mut low = 0;
    let mut high = x.len();
    let mut found = usize::MAX;
    let mut visited = [0usize; 80];
    while low < high {
        let middle = low + (high - low) / 2;
        visited[middle % 80] = middle;
        if x[middle] < wanted {
            low = high.min(middle + 1)
        } else {
            (high, found) = (high.min(middle), middle)
        }
    }
    y[i] = if found == usize::MAX { 0.0 } else { x[visited[i % 80]..].iter().rev().step_by(3).sum() };
}

#[test]
fn everyday_indices_stay_in_32_bits() {
    let kernel = compile(everyday_indices, everyday_indices::twin, 1000, [100_000, 1000]).kernel;
    assert!(!uses_64_bits(&kernel), "{kernel}");
}

#[device(fast_math)]
fn fast_saxpy(x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] -= 2.0 * x[i];
}

#[test]
fn only_fast_math_fuses() {
    let fused = |Program { kernel, .. }| {
        count(
            &kernel,
            |stmt| matches!(stmt, Stmt::Let(value) if matches!(kernel[*value].op, ir::Op::Fma(..))),
        )
    };
    assert_eq!(fused(compile(saxpy, saxpy::twin, 9, [9, 9])), 0);
    assert_eq!(fused(compile(fast_saxpy, fast_saxpy::twin, 9, [9, 9])), 1);
}

#[device]
fn add_in_f64(x: &[f32], y: &mut [f32]) {
    let total = kernmill::workgroup::shared::<kernmill_lang::atomic::Atomic<f64>>();
    y[thread::index()] = total.fetch_add(x[thread::index()] as f64) as f32;
}

#[test]
fn an_atomic_sum_of_doubles_is_a_loop_only_before_pascal() {
    let ptx =
        |device| ptx::emit(&compile_for(device, add_in_f64, add_in_f64::twin, 256, [256; 2]).kernel).text;
    let pascal = ptx(Capabilities::CUDA);
    assert!(pascal.contains(".target sm_60") && pascal.contains("atom.shared.add.f64"), "{pascal}");
    let maxwell =
        ptx(Capabilities { atomic_floats: Some(AtomicFloats::FlushingWithoutF64), ..Capabilities::CUDA });
    assert!(maxwell.contains(".target sm_50") && maxwell.contains("atom.shared.cas.b64"), "{maxwell}");
}
