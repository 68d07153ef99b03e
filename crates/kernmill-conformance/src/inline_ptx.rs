//! PTX within a kernel.

use kernmill::prelude::*;
use kernmill::ptx::{self, TensorMap};
use kernmill::{ErrorKind, Result};
use kernmill_testkit::{cases, fails, marked, runs};

cases![
    operands_of_every_kind if runs("cuda"),
    the_copy_engine_fills_with_zeros if |device: &Device| device.runs_ptx("sm_90", "8.0"),
    a_device_without_the_target_is_named,
    mistakes_are_refused_on_their_line,
    what_the_driver_rejects_is_put_on_its_line if runs("cuda"),
];

fn line(mark: &str) -> String {
    marked("inline_ptx.rs", include_str!("inline_ptx.rs"), mark)
}

#[kernel(workgroup = 2)]
fn mixed(x: &[u32], scale: f64, out: &mut [[u32; 4]]) {
    let (tile, t) = (workgroup::shared::<[u32; 2]>(), workgroup::thread_index());
    let (mut pair, mut wide, mut odd, mut back) = ([0u32; 2], 1.5f64, false, 0u32);
    // SAFETY: it reads two elements of `x`, and writes the thread's own of `tile`.
    unsafe {
        ptx::inline("ld.global.v2.u32 $0, [$1];", (&mut pair, &x[2 * t..])); // here: first
        ptx::inline("mul.$2 $0, $0, $1; // A $$ in a comment", (&mut wide, scale, "f64"));
        ptx::inline(".reg .b32 low; and.b32 low, $1, $2; setp.ne.u32 $0, low, 0;", (&mut odd, pair[0], 1u32));
        ptx::inline("@$2 bra over; st.shared.u32 [$0], $1; over:", (&mut tile[t..], pair[1], odd));
        ptx::inline("add.s32 $0, $1, $2;", (&mut back, pair[0], -3i32));
    }
    workgroup::barrier();
    out[t] = [back, wide as u32, odd as u32, tile[1 - t]];
}

async fn operands_of_every_kind(device: Device) -> Result<()> {
    let mut out = device.zeros(2)?;
    mixed(&device.upload(&[10, 20, 31, 40])?, 4.0, &mut out).launch(Grid::workgroups(1))?;
    assert_eq!(out.read_async().await?, [[7, 6, 0, 0], [28, 6, 1, 20]]);
    Ok(())
}

#[kernel(workgroup = 1)]
fn corner(first: u32, map: TensorMap, _x: &[u32], out: &mut [u32]) {
    ptx::require("sm_90", "8.0");
    let tile = ptx::shared(128 + 8);
    // SAFETY: a tile is 32 bytes, and the barrier lies beyond it.
    unsafe {
        ptx::inline(
            "mbarrier.init.shared.b64 [$0+128], 1; fence.proxy.async;
             mbarrier.arrive.expect_tx.shared.b64 _, [$0+128], 32;
             cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, $2], [$0+128];
             .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [$0+128], 0; @!done bra again;",
            (tile, map, [first, 1]),
        );
        for (k, out) in out.iter_mut().enumerate() {
            let mut word = 0u32;
            ptx::inline("ld.shared.u32 $0, [$1];", (&mut word, tile + 4 * k as u32));
            *out = word;
        }
    }
}

async fn the_copy_engine_fills_with_zeros(device: Device) -> Result<()> {
    let (x, mut out) = (device.upload(&Vec::from_iter(0..24))?, device.zeros(8)?);
    corner(4, TensorMap::new(&x, [7, 3], [1, 8], [4, 2])?, &x, &mut out).launch(Grid::workgroups(1))?;
    assert_eq!(out.read_async().await?, [12, 13, 14, 0, 20, 21, 22, 0]);
    let map = |slice: &Slice<u32>, shape, stride, tile| TensorMap::swizzled(slice, shape, [1, stride], tile);
    fails(map(&x, [7, 4], 8, [8, 2]), ErrorKind::InvalidArgument, &["leave its slice"]);
    fails(map(&x, [7, 3], 7, [8, 2]), ErrorKind::InvalidArgument, &["multiples of 16 bytes"]);
    fails(map(&x, [7, 3], 8, [8, 0]), ErrorKind::InvalidArgument, &["from 1 to 256"]);
    fails(map(&x, [7, 3], 8, [4, 2]), ErrorKind::InvalidArgument, &["32, 64 or 128"]);
    fails(map(&x.slice(1..), [7, 3], 8, [8, 2]), ErrorKind::InvalidArgument, &["must start on"]);
    Ok(())
}

#[kernel]
fn from_the_future(out: &mut [u32]) {
    ptx::require("sm_990a", "8.0"); // here: target
    out[0] = 1;
}

async fn a_device_without_the_target_is_named(device: Device) -> Result<()> {
    let (x, mut out) = (device.zeros(4)?, device.zeros(2)?);
    let result = from_the_future(&mut device.zeros(1)?).launch(1);
    fails(result, ErrorKind::Unsupported, &["PTX 8.0 for sm_990a", device.name(), &line("target")]);
    assert!(mixed(&x, 1.0, &mut out).source(Target::Ptx)?.contains("// A $ in a comment"));
    fails(mixed(&x, 1.0, &mut out).source(Target::Wgsl), ErrorKind::Unsupported, &[&line("first")]);
    if !runs("cuda")(&device) {
        fails(
            mixed(&x, 1.0, &mut out).launch(Grid::workgroups(1)),
            ErrorKind::Unsupported,
            &[&line("first")],
        );
        fails(TensorMap::new(&x, [4], [1], [4]), ErrorKind::Unsupported, &[device.name()]);
    }
    Ok(())
}

#[kernel]
fn mistaken(#[constant] which: u32, x: &mut [u32]) {
    let mut byte = 0u8;
    // SAFETY: none of them compiles.
    unsafe {
        match which {
            0 => ptx::inline("mov.u32 $1, 0;", (x[0],)),
            1 => ptx::inline("mov.u32 $0, 0;", (&mut byte,)),
            2 => ptx::inline("", x[0]),
            3 => ptx::inline("", (Some(x[0]),)),
            4 => ptx::inline("", (&mut x[0],)),
            5 => ptx::inline("// é", ()),
            6 => ptx::directive(".maxnreg $0", (x[0],)),
            7 => ptx::require("hopper", "8"),
            _ => x[0] = ptx::shared(x.len()),
        }
    }
}

async fn mistakes_are_refused_on_their_line(device: Device) -> Result<()> {
    let messages = [
        "`$1` is none",
        "write a `u8`",
        "a tuple",
        "`Option` cannot",
        "one element",
        "ASCII",
        "constants",
        "sm_90a",
        "a constant",
    ];
    for (which, message) in (0..).zip(messages) {
        let result = mistaken(which, &mut device.zeros(1)?).launch(Grid::workgroups(1).of_size(1));
        fails(result, ErrorKind::Compile, &[message, "inline_ptx.rs"]);
    }
    Ok(())
}

#[kernel]
fn misspelt(out: &mut [u32]) {
    let mut value = out[0];
    // SAFETY: it never runs.
    unsafe { ptx::inline("no_such_instruction.u32 $0;", (&mut value,)) }; // here: misspelt
    out[0] = value;
}

async fn what_the_driver_rejects_is_put_on_its_line(device: Device) -> Result<()> {
    let result = misspelt(&mut device.zeros(1)?).launch(1);
    fails(result, ErrorKind::Compile, &["rejected", "no_such_instruction", &line("misspelt")]);
    device.sync_async().await
}
