//! The processes that train together. Without the feature `mpi` there is one.

use kernmill::{Device, Params, Result};

#[cfg(feature = "mpi")]
pub struct Ranks(kernmill_mpi::Group);

#[cfg(feature = "mpi")]
impl Ranks {
    pub fn join() -> Result<Self> {
        kernmill_mpi::Group::world().map(Self)
    }

    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn device(&self) -> Result<Device> {
        self.0.device()
    }

    pub fn mean<P: Params>(&self, own: P) -> Result<P> {
        if self.size() == 1 { Ok(own) } else { self.0.all_reduce(&own, kernmill_mpi::Reduction::Mean) }
    }
}

#[cfg(not(feature = "mpi"))]
pub struct Ranks;

#[cfg(not(feature = "mpi"))]
impl Ranks {
    pub fn join() -> Result<Self> {
        Ok(Self)
    }

    pub fn rank(&self) -> usize {
        0
    }

    pub fn size(&self) -> usize {
        1
    }

    pub fn device(&self) -> Result<Device> {
        Device::best()
    }

    pub fn mean<P: Params>(&self, own: P) -> Result<P> {
        Ok(own)
    }
}
