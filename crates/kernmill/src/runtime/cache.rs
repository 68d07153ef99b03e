//! A device's compiled kernels.
//!
//! Lengths, scalars and the grid are arguments, so one compilation serves many launches. But where
//! the host can prove some checks for a launch, it compiles a variant without them, up to a handful.

use std::sync::Arc;

use kernmill_compiler::Refusal;
use kernmill_compiler::analysis::needs::{Need, needs};
use kernmill_compiler::analysis::ranges::Proofs;
use kernmill_compiler::ir::{Kernel, Space, Stmt};
use kernmill_compiler::lang::arguments::{Arguments, header};
use kernmill_compiler::lower::Shape;
use kernmill_compiler::lower::stage::Generator;
use kernmill_compiler::pipeline::{Layout, Prepared, Variant};
use kernmill_compiler::target::{Overwrite, Target};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::caller;
use super::recording::Reports;
use super::report::Reporter;
use crate::backend::info::Info;
use crate::backend::{Backend, Handle};
use crate::{Error, ErrorKind, Feature, Result};

/// After this many variants with proofs, a launch takes the best that fits, or the one with none.
const MOST_VARIANTS: usize = 4;
const MOST_REMEMBERED_LAUNCHES: usize = 1024;

#[derive(Default)]
pub struct Cache {
    /// By the arguments' identity and then the shape.
    numbers: FxHashMap<Vec<usize>, FxHashMap<Shape, usize>>,
    kernels: Vec<Result<Cached>>,
    pub compilations: u64,
}

pub struct Cached {
    pub prepared: Prepared,
    variants: Vec<Compiled>,
    /// Which variant served a launch, by all that the choice depends on.
    chosen: FxHashMap<(SmallVec<[u32; 48]>, Layout), usize>,
}

pub struct Compiled {
    variant: Variant,
    pub name: &'static str,
    pub code: Arc<Handle>,
    pub by_four: bool,
    pub overwrites: Vec<Overwrite>,
    pub reports: Option<Reports>,
}

pub fn refused(refusal: Refusal) -> Error {
    Error::new(ErrorKind::Compile, refusal.to_string())
}

impl Cache {
    /// The kernel, and the count to add its compilations to.
    pub fn kernel(
        &mut self,
        arguments: &Arguments,
        shape: Shape,
        generator: Option<&dyn Generator>,
    ) -> Result<(&mut Cached, &mut u64)> {
        let known = self.numbers.get(&arguments.identity[..]).and_then(|shapes| shapes.get(&shape)).copied();
        let number = known.unwrap_or_else(|| {
            let _span = tracing::debug_span!("lower", kernel = (arguments.kernel)().function.name).entered();
            let prepared = Prepared::new(arguments, shape, generator).map_err(refused);
            self.numbers.entry(arguments.identity.to_vec()).or_default().insert(shape, self.kernels.len());
            self.kernels.push(prepared.map(|prepared| Cached {
                prepared,
                variants: vec![],
                chosen: FxHashMap::default(),
            }));
            self.kernels.len() - 1
        });
        Ok((self.kernels[number].as_mut().map_err(|error| error.clone())?, &mut self.compilations))
    }
}

impl Cached {
    /// `words` has the grid in its header.
    pub fn variant(
        &mut self,
        words: &[u32],
        layout: Layout,
        info: &Info,
        backend: &mut dyn Backend,
        compilations: &mut u64,
    ) -> Result<&Compiled> {
        let mut key = (SmallVec::from_slice(&words[..header::GROUP_COUNT]), layout);
        key.0.extend(self.prepared.relevance.words.iter().map(|&word| words[word]));
        if let Some(&number) = self.chosen.get(&key) {
            return Ok(&self.variants[number]);
        }
        let mut variant =
            Variant { proofs: self.prepared.prove(words, info.limits.shared_bytes as u64), layout };
        let proved = |proofs: &Proofs| proofs.settled.iter().flatten().count();
        let kin = || {
            self.variants.iter().enumerate().filter(|(_, known)| {
                let Proofs { reserved, widths, .. } = &known.variant.proofs;
                known.variant.layout == layout
                    && (reserved, widths) == (&variant.proofs.reserved, &variant.proofs.widths)
            })
        };
        let fits = |known: &Proofs| {
            known
                .settled
                .iter()
                .zip(&variant.proofs.settled)
                .all(|(assumed, true_now)| assumed.is_none() || assumed == true_now)
        };
        let best = kin()
            .filter(|(_, known)| fits(&known.variant.proofs))
            .max_by_key(|(_, known)| proved(&known.variant.proofs));
        let full = kin().count() >= MOST_VARIANTS;
        let number = match best.filter(|(_, known)| full || known.variant == variant) {
            Some((number, _)) => number,
            None => {
                if full {
                    variant.proofs.settled.clear();
                }
                self.variants.push(compile(&self.prepared, variant, info, backend)?);
                *compilations += 1;
                self.variants.len() - 1
            }
        };
        if self.chosen.len() >= MOST_REMEMBERED_LAUNCHES {
            self.chosen.clear();
        }
        self.chosen.insert(key, number);
        Ok(&self.variants[number])
    }
}

fn compile(
    prepared: &Prepared,
    variant: Variant,
    info: &Info,
    backend: &mut dyn Backend,
) -> Result<Compiled> {
    let _span = tracing::debug_span!("compile", kernel = prepared.kernel.name).entered();
    let program = prepared.program(&variant, info.capabilities()).map_err(refused)?;
    check_limits(&program.kernel, info)?;
    check_features(&program.kernel, info)?;
    super::source::dump(prepared, &variant);
    let code = backend.compile(&program)?;
    let Kernel { name: kernel, reports, .. } = program.kernel;
    let reporter =
        Arc::new(Reporter { kernel, device: info.name.clone(), rank: prepared.shape.rank, reports });
    let (can_fault, prints) = (program.can_fault, program.prints);
    let reports = (can_fault || prints).then_some(Reports { reporter, can_fault, prints, caller: None });
    Ok(Compiled {
        variant,
        name: kernel,
        code: Arc::new(code),
        by_four: program.by_four,
        overwrites: program.overwrites,
        reports,
    })
}

/// As WGSL's compilers count it: a branch is a statement and its braces.
fn nesting(body: &[Stmt]) -> u64 {
    let own = |stmt: &Stmt| if matches!(stmt, Stmt::Block(..)) { 3 } else { 2 };
    body.iter().flat_map(|stmt| stmt.bodies().map(move |inner| own(stmt) + nesting(inner))).max().unwrap_or(0)
}

fn check_limits(kernel: &Kernel, Info { name, limits, target, .. }: &Info) -> Result<()> {
    // A browser would refuse more too late, and lose the device.
    let deepest = match *target {
        Target::Wgsl if cfg!(target_family = "wasm") => 120,
        Target::Wgsl => 240,
        _ => usize::MAX,
    };
    let accessed = kernel.accessed();
    let largest = |space: Space| {
        let memories = accessed.iter().map(|&memory| &kernel[memory]).filter(|memory| memory.space == space);
        memories.max_by_key(|memory| memory.bytes).map_or(kernel.position, |memory| memory.position)
    };
    let buffers =
        accessed.iter().filter(|&&memory| matches!(kernel[memory].space, Space::Buffer { .. })).count();
    let needs = [
        (
            nesting(&kernel.body),
            deepest,
            "levels of nesting, at two for each branch or loop",
            kernel.position,
        ),
        (
            kernel.bytes_in(&Space::Shared),
            limits.shared_bytes,
            "bytes of shared memory",
            largest(Space::Shared),
        ),
        (
            kernel.bytes_in(&Space::Private),
            limits.local_bytes,
            "bytes of local arrays",
            largest(Space::Private),
        ),
        (
            4 * (kernel.argument_words - header::LEN) as u64,
            limits.argument_bytes,
            "bytes of arguments",
            kernel.position,
        ),
        (buffers as u64, limits.buffers, "buffers", kernel.position),
    ];
    let Some((needed, limit, what, position)) =
        needs.into_iter().find(|&(needed, limit, ..)| needed > limit as u64)
    else {
        return Ok(());
    };
    let message = match needed {
        ..0xFFFF_FFFF => format!("it needs {needed} {what}, beyond the limit of {limit} on {name}"),
        _ => format!(
            "a shared slice's length must follow from the arguments, and stay within the limit of {limit} bytes on {name}"
        ),
    };
    let position = caller::shown(position, caller::entered());
    Err(Error::new(ErrorKind::Limit, format!("{message}\n  --> {position}")))
}

fn check_features(kernel: &Kernel, info: &Info) -> Result<()> {
    for (need, position) in needs(kernel) {
        let has = |feature, what: &str| (info.features.contains(&feature), what.to_string());
        let (present, what) = match need {
            Need::F64 => has(Feature::F64, "`f64`"),
            Need::Atomic64 => has(Feature::Atomic64, "a 64-bit atomic"),
            Need::Subgroups => has(Feature::Subgroups, "a subgroup operation"),
            Need::Cooperative => has(Feature::MatrixUnits, "a cooperative matrix"),
            Need::Ptx(code) => (info.ptx.is_some_and(|own| own.runs(code)), format!("inline {code}")),
        };
        if !present {
            let position = caller::shown(position, caller::entered());
            let message = format!(
                "it uses {what}, which {}, {}, does not have\n  --> {position}",
                info.name, info.description
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    Ok(())
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use crate::prelude::*;
    use crate::{ErrorKind, backend};

    /// A device like the poorest wgpu adapter, which no machine can be counted on to have.
    fn without_features() -> Device {
        let (backend, info) = pollster::block_on(backend::open("cpu", 0)).unwrap();
        Device::new((backend, backend::info::Info { features: vec![], ..info }))
    }

    #[kernel]
    fn square<T: Number>(x: &mut [T]) {
        x[0] *= x[0];
    }

    #[kernel]
    fn draw(seed: u64, out: &mut [u32]) {
        out[0] = Rng::new(seed, thread::index() as u64).next_u32();
    }

    #[test]
    fn a_missing_feature_names_the_type_the_line_and_the_device() {
        let device = without_features();
        let mut floats = device.upload(&[3.0f64]).unwrap();
        let error = square(&mut floats).launch(1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        let parts = ["`f64`", "cache.rs:", device.description()];
        assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
        assert_eq!(floats.read().unwrap(), [3.0]);
    }

    #[kernel]
    fn first_to_last<T: Element>(x: &mut [T], value: T) {
        (x[2], x[1]) = (x[0], value);
    }

    /// A release build gives both one address, which a test's build does not.
    #[test]
    fn instances_that_the_optimiser_has_merged_keep_their_own_types() {
        let device = Device::open("cpu").unwrap();
        let (mut narrow, mut wide) =
            (device.upload(&[1u8, 0, 0]).unwrap(), device.upload(&[-1.5, 0.0, 0.0]).unwrap());
        let (first, mut second) = (first_to_last(&mut narrow, 2), first_to_last(&mut wide, 0.1f64));
        second.arguments.identity[0] = first.arguments.identity[0];
        first.launch(1).and(second.launch(1)).unwrap();
        assert_eq!((narrow.read().unwrap(), wide.read().unwrap()), (vec![1, 2, 1], vec![-1.5, 0.1, -1.5]));
    }

    #[test]
    fn random_numbers_need_no_wide_integers() {
        let mut out = without_features().zeros(1).unwrap();
        draw(5 << 40, &mut out).launch(1).unwrap();
        assert_eq!(out.read().unwrap(), [Rng::new(5 << 40, 0).next_u32()]);
    }
}
