//! One kernel: its IR, and the variants that have been compiled from that.
//!
//! Lengths, scalars and the grid are arguments, so one compilation serves many launches. But where the host
//! can prove some checks for a launch, it compiles a variant without them, up to a handful.
//!
//! The first thread that needs the IR or a variant makes it, and only the threads that need the same one
//! wait.

use std::sync::{Arc, Mutex, OnceLock};

use kernmill_compiler::Refusal;
use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::ir::{self, Kernel, Stmt};
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::lower::stage::Generator;
use kernmill_compiler::passes::indirect;
use kernmill_compiler::pipeline::{KernelVariant, Layout, Prepared};
use kernmill_compiler::target::Overwrite;

use super::validate::{check_features, check_limits};
use crate::backend::Handle;
use crate::runtime::context::Context;
use crate::runtime::recording::rehearsal;
use crate::runtime::report::{Reporter, Reports};
use crate::runtime::source;
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

/// After this many variants with proofs, a launch takes the best that fits, or the one with none.
const MOST_VARIANTS: usize = 4;

#[derive(Default)]
pub struct CachedKernel {
    prepared: OnceLock<Result<Prepared>>,
    /// This lock is held only to choose among them.
    variants: Mutex<Vec<Arc<CachedVariant>>>,
}

struct CachedVariant {
    variant: KernelVariant,
    /// This lock is held while the variant compiles. An error is not kept, since it may name its caller's
    /// line, or come from a lack of memory.
    compiled: Mutex<Option<Arc<Compiled>>>,
}

/// A variant's code, and what the runtime needs to launch it.
pub struct Compiled {
    pub name: &'static str,
    pub code: Handle,
    pub layout: Layout,
    /// What an indirect grid's counts are rounded up to.
    pub grid_unit: [u32; 3],
    /// Each thread does the work of four neighbours.
    pub by_four: bool,
    /// It has inline code, which may reach any memory.
    pub is_opaque: bool,
    pub overwrites: Vec<Overwrite>,
    pub reports: Option<Reports>,
}

pub fn refused(refusal: Refusal) -> Error {
    Error::new(ErrorKind::Compile, refusal.to_string())
}

impl CachedKernel {
    /// Its IR, if it has been lowered and was not refused.
    pub fn prepared(&self) -> Option<&Prepared> {
        self.prepared.get()?.as_ref().ok()
    }

    pub fn variant_count(&self) -> usize {
        lock(&self.variants).len()
    }

    pub fn lower(
        &self,
        arguments: &LaunchArguments,
        shape: LaunchShape,
        generator: Option<&dyn Generator>,
    ) -> Result<&Prepared> {
        if self.prepared.get().is_none() {
            rehearsal::compile_upcoming();
        }
        let lower = || {
            let _span = tracing::debug_span!("lower", kernel = (arguments.kernel)().name()).entered();
            Prepared::new(arguments, shape, generator).map_err(refused)
        };
        self.prepared.get_or_init(lower).as_ref().map_err(Error::clone)
    }

    /// Code for a launch that would ideally have the variant `wanted`.
    pub fn compile(
        &self,
        prepared: &Prepared,
        wanted: KernelVariant,
        context: &Context,
    ) -> Result<Arc<Compiled>> {
        let chosen = choose(&mut lock(&self.variants), wanted);
        if let Some(compiled) = &*lock(&chosen.compiled) {
            return Ok(compiled.clone());
        }
        rehearsal::compile_upcoming();
        let place = &mut *lock(&chosen.compiled);
        if let Some(compiled) = place {
            return Ok(compiled.clone());
        }
        let compiled = compile_variant(prepared, &chosen.variant, context).map(Arc::new);
        *place = compiled.clone().ok();
        // A variant that has failed must not count toward the limit, but a thread that was waiting may yet
        // succeed.
        let variants = &mut *lock(&self.variants);
        variants.retain(|known| !Arc::ptr_eq(known, &chosen));
        variants.extend(compiled.is_ok().then(|| chosen.clone()));
        compiled
    }
}

/// The known variant that will serve in place of `wanted`, or else a new one that is not compiled yet.
fn choose(variants: &mut Vec<Arc<CachedVariant>>, mut wanted: KernelVariant) -> Arc<CachedVariant> {
    let differs_only_in_checks = |known: &&Arc<CachedVariant>| {
        known.variant.layout == wanted.layout
            && known.variant.proofs.reserved == wanted.proofs.reserved
            && known.variant.proofs.widths == wanted.proofs.widths
    };
    let assumes_only_what_holds = |known: &&Arc<CachedVariant>| {
        let mut checks = known.variant.proofs.settled.iter().zip(&wanted.proofs.settled);
        checks.all(|(assumed, true_now)| assumed.is_none() || assumed == true_now)
    };
    let proved_checks = |known: &&Arc<CachedVariant>| known.variant.proofs.settled.iter().flatten().count();

    let siblings = || variants.iter().filter(differs_only_in_checks);
    let is_full = siblings().count() >= MOST_VARIANTS;
    let best = siblings().filter(assumes_only_what_holds).max_by_key(proved_checks);
    if let Some(best) = best.filter(|best| is_full || best.variant == wanted) {
        return best.clone();
    }
    if is_full {
        wanted.proofs.settled.clear();
    }
    variants.push_mut(Arc::new(CachedVariant { variant: wanted, compiled: Mutex::default() })).clone()
}

fn compile_variant(prepared: &Prepared, variant: &KernelVariant, context: &Context) -> Result<Compiled> {
    let _span = tracing::debug_span!("compile", kernel = prepared.kernel.name).entered();
    let info = &context.info;
    let program = prepared.program(variant, info.capabilities()).map_err(refused)?;
    check_limits(&program.kernel, info)?;
    check_features(&program.kernel, info)?;
    source::dump(prepared, variant);
    let code = context.compiler.compile(&program)?;
    context.count_compilation();

    let grid_unit = indirect::unit(&program.kernel);
    let Kernel { name, reports, .. } = program.kernel;
    let reports = (program.can_fault || program.prints).then(|| Reports {
        reporter: Arc::new(Reporter {
            kernel: name,
            device: info.name.clone(),
            rank: prepared.shape.rank,
            reports,
        }),
        can_fault: program.can_fault,
        prints: program.prints,
        caller: None,
    });
    let is_opaque = ir::contains(&prepared.kernel.body, &|stmt| matches!(stmt, Stmt::Inline(_)));
    Ok(Compiled {
        name,
        code,
        layout: variant.layout,
        grid_unit,
        by_four: program.by_four,
        is_opaque,
        overwrites: program.overwrites,
        reports,
    })
}
