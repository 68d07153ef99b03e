//! Drivers that no machine here has, played by a real one whose kernels are changed on their way to it.

use std::process::Command;

use kernmill_compiler::ir::{
    AtomicOp, BinOp, Builtin, Def, Inline, InlineKind, Kernel, Op, Pass, Piece, Rewriter, Stmt, Value,
};
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::target::Program;

use crate::backend::info::{Info, Limits};
use crate::backend::{self, Compiler, Handle, Opened};
use crate::ops::{Order, Sort};
use crate::prelude::*;
use crate::tile::{self, Tensor, TensorMut};
use crate::{ErrorKind, Result};

struct Odd {
    real: Box<dyn Compiler>,
    change: fn(&Kernel) -> Kernel,
}

impl Compiler for Odd {
    fn compile(&self, program: &Program) -> Result<Handle> {
        let kernel = (self.change)(&program.kernel);
        self.real.compile(&Program { kernel, overwrites: vec![], ..*program })
    }
}

/// `None` if there is no such device with subgroups.
fn odd(name: &str, change: fn(&Kernel) -> Kernel, describe: impl Fn(Info) -> Info) -> Option<Device> {
    match pollster::block_on(backend::open(name, 0)) {
        Ok(Opened { backend, compiler: real, info }) => Some(Device::new(Opened {
            backend,
            compiler: Box::new(Odd { real, change }),
            info: describe(info),
        }))
        .filter(|device| device.supports(Feature::Subgroups))
        .or_else(|| skipped("subgroups", "the device has none")),
        Err(reason) => skipped(name, reason),
    }
}

fn skipped(name: &str, reason: impl std::fmt::Display) -> Option<Device> {
    kernmill_testkit::skip(name, reason);
    None
}

/// Gives one built-in another value.
struct Replace(Builtin, fn(&mut Rewriter, Value) -> Value);

impl Pass for Replace {
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        let value = r.b.op(def.ty, def.op);
        if def.op == Op::Builtin(self.0) { self.1(r, value) } else { value }
    }
}

/// Scatters each subgroup over its workgroup, whose size must not be a multiple of 11.
fn permuted(kernel: &Kernel) -> Kernel {
    let permute = |r: &mut Rewriter, index| {
        let spread = r.b.with(BinOp::Mul, index, 11);
        let shifted = r.b.with(BinOp::Add, spread, 5);
        r.b.with(BinOp::Rem, shifted, r.old.workgroup_threads().into())
    };
    Replace(Builtin::Local, permute).run(kernel)
}

fn promising(lane_order: LaneOrder) -> impl Fn(Info) -> Info {
    move |info| Info { lane_order, native: Default::default(), starts_workgroups_in_order: true, ..info }
}

/// Its results pass through 1 KiB of shared memory.
#[kernel]
fn running_sums(x: &[u32], out: &mut [[u32; 4]]) {
    let passed = workgroup::shared::<[u32; 256]>();
    let t = workgroup::thread_index();
    passed[t] += subgroup::inclusive_sum(x[thread::index()]); // The first use of a lane.
    workgroup::barrier();
    let [size, index, lane] = [subgroup::size(), subgroup::index(), subgroup::thread_index()];
    out[thread::index()] = [size as u32, index as u32, lane as u32, passed[t]];
}

fn lanes_follow_indices(device: &Device, threads: usize) -> Result<bool> {
    let x = Vec::from_iter((0..2 * threads as u32).map(|i| i * i + 1));
    let mut out = device.zeros(x.len())?;
    running_sums(&device.upload(&x)?, &mut out).launch(Grid::workgroups(2).of_size(threads))?;
    Ok(out.read()?.into_iter().enumerate().all(|(i, [size, index, lane, sum])| {
        let t = (i % threads) as u32;
        [index, lane, sum] == [t / size, t % size, x[i - (t % size) as usize..=i].iter().sum()]
    }))
}

#[test]
fn a_threads_index_follows_its_lane_on_a_device_that_permutes_them() -> Result<()> {
    let Some(trusted) = odd("wgpu", permuted, promising(LaneOrder::ByIndex)) else { return Ok(()) };
    assert!(!lanes_follow_indices(&trusted, 128)?, "the lanes are not permuted");

    let with_no_room = |info: Info| Info {
        limits: Limits { shared_bytes: 1024, ..info.limits },
        ..promising(LaneOrder::Unknown)(info)
    };
    let descriptions: [&dyn Fn(Info) -> Info; 3] =
        [&|own| own, &promising(LaneOrder::Unknown), &with_no_room];
    for (number, describe) in descriptions.into_iter().enumerate() {
        let device = odd("wgpu", permuted, describe).unwrap();
        for threads in [3, 128, 250] {
            assert!(lanes_follow_indices(&device, threads)?, "device {number}, {threads} threads");
        }
    }
    Ok(())
}

#[test]
fn subgroups_that_are_all_half_empty_are_a_fault() {
    let doubled =
        |kernel: &Kernel| Replace(Builtin::SubgroupSize, |r, size| r.b.with(BinOp::Mul, size, 2)).run(kernel);
    let Some(device) = odd("wgpu", doubled, promising(LaneOrder::Unknown)) else { return };
    let error = lanes_follow_indices(&device, 256).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Fault, "{error}");
    assert!(
        ["short of threads", &line_of("// The first use")]
            .iter()
            .all(|part| error.to_string().contains(part)),
        "{error}"
    );
}

fn sorts_stably(device: &Device) -> Result<bool> {
    let keys = Vec::from_iter((0..20_000u32).map(|i| (i.wrapping_mul(i) % 251) as u8));
    let mut sorted = device.zeros(keys.len())?;
    let mut indices = device.zeros(keys.len())?;
    Sort::new(Order::Ascending).with_indices(&device.upload(&keys)?, &mut sorted, &mut indices)?;
    let mut expected = Vec::from_iter(keys.into_iter().zip(0..));
    expected.sort_unstable();
    Ok(sorted.read()?.into_iter().zip(indices.read()?).eq(expected))
}

/// The sort uses subgroups only if they have 32 threads, as the CPU's do and lavapipe's do not.
#[test]
fn a_sort_is_stable_on_a_device_that_permutes_lanes() -> Result<()> {
    let trusted = odd("cpu", permuted, promising(LaneOrder::ByIndex)).unwrap();
    assert!(!sorts_stably(&trusted)?, "the sort does not use the lanes");
    let devices = [odd("cpu", permuted, promising(LaneOrder::Unknown)), odd("wgpu", permuted, |own| own)];
    for device in devices.into_iter().flatten().filter(|device| !device.info().emulated) {
        assert!(sorts_stably(&device)?, "{device}");
    }
    Ok(())
}

/// Multiplies by the first 16 rows, and adds each row's greatest element to that row.
#[kernel(workgroup = 64)]
fn multiply(x: Tensor<f16, 2>, mut out: TensorMut<f32, 2>) {
    let product = tile::matmul(&x.region::<32, 16>([0, 0]).load(), &x.region::<16, 16>([0, 0]).load_shared());
    out.store([0, 0], &product.zip_rows(&product.max_rows(), |x, max| x + max));
}

#[test]
fn tiles_multiply_on_a_device_that_permutes_lanes() -> Result<()> {
    let Some(device) = odd("wgpu", permuted, |own| own) else { return Ok(()) };
    let element = |at: usize| (at * at % 13) as f32;
    let x = device.upload(&Vec::from_iter((0..512).map(|at| f16::from_f32(element(at)))))?;
    let mut out = device.zeros(512)?;
    multiply(x.tensor([32, 16]), out.tensor_mut([32, 16])).launch(Grid::workgroups(1))?;
    let product =
        |i: usize, j: usize| (0..16).map(|k| element(16 * i + k) * element(16 * k + j)).sum::<f32>();
    let max = |i: usize| (0..16).map(|j| product(i, j)).fold(0.0, f32::max);
    assert_eq!(out.read()?, Vec::from_iter((0..512).map(|at| product(at / 16, at % 16) + max(at / 16))));
    Ok(())
}

#[kernel]
fn clear_low_bits(count: u32, x: &mut [u64]) {
    let i = thread::index();
    x[i] = (x[i] ^ 1) >> count << count;
}

#[test]
fn wide_integers_are_shifted() -> Result<()> {
    let Some(device) = odd("wgpu", Kernel::clone, |own| own) else { return Ok(()) };
    let mut x = device.upload(&[u64::MAX, 1 << 40])?;
    clear_low_bits(36, &mut x).launch_each()?;
    assert_eq!(x.read()?, [u64::MAX << 36, 1 << 40]);
    Ok(())
}

/// With 128 bits it lists cooperative matrices and refuses them. With 512 it crashes on them, and on wide
/// integers. The width is read once for a process. Other drivers ignore it.
#[test]
fn lavapipe_works_at_its_other_widths() -> Result<()> {
    for width in ["128", "512"] {
        let mut child = Command::new(std::env::current_exe()?);
        child.args(["tiles_multiply_on_a_device", "wide_integers_are_shifted"]);
        let output = child.env("LP_NATIVE_VECTOR_WIDTH", width).output()?;
        assert!(String::from_utf8_lossy(&output.stdout).contains("2 passed"), "at {width} bits: {output:?}");
    }
    Ok(())
}

/// `tests.rs:line:` for the first line here that has this comment.
fn line_of(comment: &str) -> String {
    let mut lines = include_str!("tests.rs").lines();
    format!("tests.rs:{}:", 1 + lines.position(|line| line.contains(comment)).unwrap())
}

/// Puts a long line that no compiler takes before each store.
struct Spoil;

impl Pass for Spoil {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if let Stmt::Store(access, _) = stmt {
            r.b.push(Stmt::Inline(Box::new(Inline {
                kind: InlineKind::Instructions,
                text: [Piece::Text(format!("no_such_function({})", "1u, ".repeat(10_000)))].into(),
                inputs: vec![],
                seeds: vec![],
                outputs: vec![],
                access: None,
                position: access.position,
            })));
        }
        self.copy(r, stmt);
    }
}

#[kernel]
fn mark(x: &mut [u32]) {
    let i = thread::index();
    x[i] = 1; // The only store.
}

#[test]
fn a_rejected_shader_is_a_short_error_on_its_line_of_rust() -> Result<()> {
    let Some(device) = odd("wgpu", |kernel| Spoil.run(kernel), |own| own) else { return Ok(()) };
    let mut x = device.upload(&[7])?;
    let error = mark(&mut x).launch(1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile, "{error}");
    let message = error.to_string();
    let parts = ["kernel `mark`", "no_such_function", &line_of("// The only store")];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    assert!(message.lines().count() == 2 && message.len() < 400, "{message}");
    assert_eq!(x.read()?, [7]);
    Ok(())
}

/// Every seventh workgroup fails to publish its total, as if it had never been given a turn.
fn silenced(kernel: &Kernel) -> Kernel {
    struct Silence;

    impl Pass for Silence {
        fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
            if !matches!(stmt, Stmt::Atomic(_, AtomicOp::Store, access, _) if access.size == 8) {
                return self.copy(r, stmt);
            }
            let group = r.b.builtin(Builtin::Group(0));
            let phase = r.b.with(BinOp::Rem, group, 7);
            let publishes = r.b.with(BinOp::Lt, phase, 6);
            let body = self.nested(r, |pass, r| pass.copy(r, stmt));
            r.b.push(Stmt::If(publishes, body, vec![]));
        }
    }
    Silence.run(kernel)
}

#[test]
fn a_scan_that_gives_up_waiting_gets_the_same_bits() -> Result<()> {
    // With so little shared memory, 16 tiles of 512 make a group.
    let small =
        |info: Info| Info { emulated: false, limits: Limits { shared_bytes: 1000, ..info.limits }, ..info };
    let x = Vec::from_iter((0..2 * 70_001).map(|i| (i as f32).sin() + 0.1));
    let mut sums = vec![];
    for change in [Kernel::clone, silenced] {
        let Some(device) = odd("wgpu", change, small) else { return Ok(()) };
        sums.push(device.array(&x, [2, 70_001]).cumsum(1).to_vec()?);
    }
    assert_eq!(sums[0], sums[1]);
    let exact: f64 = x[70_001..].iter().map(|&x| f64::from(x)).sum();
    assert!((f64::from(sums[1][x.len() - 1]) - exact).abs() < 0.01);
    Ok(())
}
