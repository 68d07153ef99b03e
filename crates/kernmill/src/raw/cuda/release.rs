//! The major releases of NVRTC: which of them can serve, and how each is installed.

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Release {
    Cuda11,
    Cuda12,
    Cuda13,
}

/// A part of the CUDA toolkit that NVIDIA publishes as a wheel.
#[derive(Clone, Copy)]
pub enum Wheel {
    Nvrtc,
    Runtime,
    Cccl,
    /// The headers under `crt/`.
    Crt,
    Curand,
}

impl Release {
    /// The newest first.
    pub const ALL: [Self; 3] = [Self::Cuda13, Self::Cuda12, Self::Cuda11];

    /// The newest that compiles for a GPU of this compute capability, and whose code the driver loads.
    pub fn newest_for(capability: u32) -> Self {
        Self::newest_between(capability, crate::backend::cuda::version().ok().map(|[major, _]| major))
    }

    /// `driver` is the major version of the driver's CUDA, if there is a driver.
    pub fn newest_between(capability: u32, driver: Option<u32>) -> Self {
        let serves = |release: &Self| {
            release.oldest_capability() <= capability && driver.is_none_or(|driver| release.major() <= driver)
        };
        Self::ALL.into_iter().find(serves).unwrap_or(Self::Cuda11)
    }

    fn major(self) -> u32 {
        11 + self as u32
    }

    fn oldest_capability(self) -> u32 {
        match self {
            Self::Cuda11 => 35,
            Self::Cuda12 => 50,
            Self::Cuda13 => 75,
        }
    }

    pub fn library(self) -> &'static str {
        match cfg!(windows) {
            true => ["nvrtc64_112_0.dll", "nvrtc64_120_0.dll", "nvrtc64_130_0.dll"][self as usize],
            false => ["libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13"][self as usize],
        }
    }

    /// What is needed, when this is the newest that can serve.
    pub fn as_a_limit(self) -> String {
        let Some(next) = Self::ALL.into_iter().rfind(|&next| next > self) else { return "NVRTC".into() };
        let major = next.major();
        let oldest = next.oldest_capability();
        format!(
            "an NVRTC before {major}, since {major} serves only GPUs of compute capability {}.{} or later on \
             drivers for CUDA {major}",
            oldest / 10,
            oldest % 10
        )
    }

    pub fn install_all(self) -> String {
        self.install(&[Wheel::Nvrtc, Wheel::Runtime, Wheel::Cccl, Wheel::Crt])
    }

    /// The command that installs `wheels`.
    pub fn install(self, wheels: &[Wheel]) -> String {
        let ending = if self == Self::Cuda13 { String::new() } else { format!("-cu{}", self.major()) };
        let name = |wheel: &Wheel| match wheel {
            Wheel::Nvrtc => "cuda-nvrtc",
            Wheel::Runtime => "cuda-runtime",
            Wheel::Cccl => "cuda-cccl",
            Wheel::Crt if self == Self::Cuda13 => "cuda-crt",
            Wheel::Crt => "cuda-nvcc",
            Wheel::Curand => "curand",
        };
        wheels
            .iter()
            .map(name)
            .fold("pip install".into(), |command, name| format!("{command} nvidia-{name}{ending}"))
    }
}
