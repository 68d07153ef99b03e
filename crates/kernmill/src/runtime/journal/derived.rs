//! The derived kernels of the launches so far, which every device shares.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use kernmill_compiler::Refusal;
use kernmill_compiler::derivatives::{BufferRequest, DerivativeRequest, DerivedKernel, KernelDerivatives};
use kernmill_compiler::passes::lanes::LaneOrder;
use rustc_hash::FxHashMap;

use super::Mode;
use crate::runtime::call::held::HeldCall;
use crate::support::{caller, lock};
use crate::{Error, ErrorKind, Feature, Result};

/// When there are more, all are forgotten. Their compiled code stays in each device's cache.
const MOST_REMEMBERED: usize = 256;
/// No function has this address, so a derived kernel's identity is no primal's.
const DERIVED: usize = usize::MAX - 2;

pub struct Derivatives {
    pub kernels: KernelDerivatives,
    /// What they add to the primal's identity.
    identity: Vec<usize>,
    adjoint: OnceLock<Result<DerivedKernel, Refusal>>,
    tangent: OnceLock<Result<DerivedKernel, Refusal>>,
}

fn refused(Refusal { message, position }: &Refusal) -> Error {
    Error::new(ErrorKind::Compile, format!("{message}\n  --> {}", caller::shown(position, caller::entered())))
}

impl Derivatives {
    pub fn of(call: &HeldCall, buffers: Vec<BufferRequest>) -> Result<Arc<Self>> {
        type Answer = Arc<OnceLock<Result<Arc<Derivatives>, Refusal>>>;
        type Known = FxHashMap<(Vec<usize>, DerivativeRequest), Answer>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

        let device = call.buffers[0].bytes.device();
        let has_subgroups =
            device.supports(Feature::Subgroups) && device.info().lane_order != LaneOrder::Unknown;
        let request = DerivativeRequest { shape: call.shape, buffers, has_subgroups };
        let answer = {
            let known = &mut *lock(&KNOWN);
            if known.len() > MOST_REMEMBERED {
                known.clear();
            }
            known.entry((call.arguments.identity.to_vec(), request.clone())).or_default().clone()
        };
        let derive = || {
            let number =
                |BufferRequest { activity, is_aliased, has_replica_for_each_core }: &BufferRequest| {
                    4 * activity.dependence as usize
                        + 2 * usize::from(*has_replica_for_each_core)
                        + usize::from(*is_aliased)
                };
            // The primal's workgroup is part of it, since the derived kernel may be launched with another.
            let workgroup = request.shape.workgroup.map(|len| len as usize);
            Ok(Arc::new(Self {
                kernels: KernelDerivatives::new(&call.arguments, &request)?,
                identity: [DERIVED]
                    .into_iter()
                    .chain(workgroup)
                    .chain(request.buffers.iter().map(number))
                    .collect(),
                adjoint: OnceLock::new(),
                tangent: OnceLock::new(),
            }))
        };
        answer.get_or_init(derive).as_ref().cloned().map_err(refused)
    }

    /// That of the kernel of this mode, or with none, of the taping kernel.
    pub fn identity(&self, mode: Option<Mode>) -> Vec<usize> {
        [&self.identity[..], &[mode.map_or(0, |mode| 1 + mode as usize)]].concat()
    }

    pub fn kernel(&self, mode: Mode) -> Result<&DerivedKernel> {
        let kernel = match mode {
            Mode::Reverse => self.adjoint.get_or_init(|| self.kernels.adjoint()),
            Mode::Forward => self.tangent.get_or_init(|| self.kernels.tangent()),
        };
        kernel.as_ref().map_err(refused)
    }
}
