//! The n-body and the tiled product as a CUDA programmer writes them, to time our own kernels against.

use kernmill::raw::CudaKernel;

use super::Bench;
use super::raw::if_able;
use crate::Result;

/// How a kernel may round its floats.
#[derive(Clone, Copy)]
pub enum Rounding {
    Strict,
    FastMath,
}

impl Rounding {
    pub fn peer(self) -> &'static str {
        match self {
            Self::Strict => "CUDA C, --fmad=false",
            Self::FastMath => "CUDA C",
        }
    }
}

/// `None` unless the device runs CUDA C and NVRTC is installed.
pub fn build(bench: &Bench, entry: &str, rounding: Rounding) -> Result<Option<CudaKernel>> {
    let fuses = matches!(rounding, Rounding::FastMath);
    // Like `fast::recip_sqrt`, `rsqrtf` is one instruction only if subnormals may be flushed.
    let source = bench.device.cuda_c(include_str!("peers.cu")).option("--ftz=true");
    if_able(source.option(format!("--fmad={fuses}")).build(entry))
}
