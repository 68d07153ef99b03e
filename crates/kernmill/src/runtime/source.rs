//! Generated source, for people and for other tools.

use kernmill_compiler::analysis::needs::{Need, needs};
use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::pipeline::{KernelVariant, Layout, Prepared};
use kernmill_compiler::target::{Capabilities, ptx, wgsl};
use kernmill_lang::tile::Units;

use super::cache::refused;
use super::grid::GridCounts;
use crate::support::dump;
use crate::{Error, ErrorKind, Result};

/// A language that kernels are compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// What wgpu and browsers take.
    Wgsl,
    /// What the CUDA driver takes.
    Ptx,
}

fn text(prepared: &Prepared, variant: &KernelVariant, target: Target) -> Result<String> {
    let device = if target == Target::Ptx { Capabilities::CUDA } else { Capabilities::WEBGPU };
    let program = prepared.program(variant, device).map_err(refused)?;
    let is_foreign = |(need, _): &(Need, _)| match need {
        Need::Ptx(_) => target != Target::Ptx,
        Need::Cooperative => target != Target::Wgsl,
        _ => false,
    };
    if let Some((_, position)) = needs(&program.kernel).into_iter().find(is_foreign) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("it has inline code that is not {target:?}\n  --> {position}"),
        ));
    }
    Ok(if target == Target::Ptx {
        ptx::emit(&program.kernel).text
    } else {
        wgsl::emit(&program, wgsl::Dialect::PORTABLE).listing.text
    })
}

/// The variant that suits any launch, with every check in it.
pub(super) fn general(
    arguments: &LaunchArguments,
    size: Option<GridCounts>,
    target: Target,
) -> Result<String> {
    let size = size.unwrap_or(256.into());
    if size
        .lens
        .iter()
        .try_fold(1u64, |threads, &len| threads.checked_mul(len))
        .is_none_or(|threads| !(1..=1024).contains(&threads))
    {
        return Err(Error::invalid(format!("a workgroup of {size:?} must have from 1 to 1024 threads")));
    }
    let workgroup = size.lens.map(|len| len as u32);
    // PTX has the instructions of Ampere, and WGSL only what browsers take.
    let units = Units { mma: if target == Target::Ptx { 80 } else { 0 }, ..Units::default() };
    let prepare = |rank| {
        Prepared::new(arguments, LaunchShape { units, ..LaunchShape::plain(rank, workgroup) }, None)
            .map_err(refused)
    };
    let mut prepared = prepare(size.rank)?;
    if prepared.axes > size.rank {
        prepared = prepare(prepared.axes)?;
    }
    let proofs = prepared.prove_in_general(&arguments.words);
    let layout =
        Layout { workgroup, flat: prepared.shape.rank == 1, folded: false, aligned: false, large: false };
    text(&prepared, &KernelVariant { proofs, layout }, target)
}

/// Saves a variant in each language, whatever the device.
pub(super) fn dump(prepared: &Prepared, variant: &KernelVariant) {
    // A browser has no folders, and would carry the other emitter for nothing.
    if cfg!(target_family = "wasm") {
        return;
    }
    let name = prepared.kernel.name;
    dump::save(name, "ptx", || text(prepared, variant, Target::Ptx).ok());
    // WGSL has no 64-bit indices.
    if !prepared.shape.wide {
        dump::save(name, "wgsl", || text(prepared, variant, Target::Wgsl).ok());
    }
}
