//! The operations for which the CPU has plain code, which is quicker than their kernels.

use kernmill_lang::abi::types::Scalar;

use super::kernels::LaunchInParts;
use super::{Cpu, products, sorts, sums};
use crate::Result;
use crate::backend::{Backend, Product, Sorting, Sum, Transform};

impl Cpu {
    pub fn sum(&mut self, sum: &Sum) -> Result<()> {
        macro_rules! with {
            ($ty:ty, $add:expr) => {{
                // SAFETY: the output is new, and both hold these numbers.
                let (input, output) = unsafe { (self.input::<$ty>(sum.input), self.output(sum.output)) };
                sums::add_up(self.simd, self.threads, sum, input, output, $add)
            }};
        }
        match sum.scalar {
            Scalar::F32 => with!(f32, |a, b| a + b),
            Scalar::F64 => with!(f64, |a, b| a + b),
            Scalar::U64 | Scalar::I64 => with!(u64, u64::wrapping_add),
            _ => with!(u32, u32::wrapping_add),
        }
        Ok(())
    }

    pub fn multiply(&mut self, product: &Product) -> Result<()> {
        let starts = product.spans.map(|span| self.address(span) as usize);
        let by_tiles = product.epilogue.map_or(Ok(None), LaunchInParts::new)?;
        // SAFETY: the runtime has checked the matrices.
        unsafe { products::multiply(self.simd, self.threads, starts, product, by_tiles.as_ref())? };
        match (&by_tiles, product.epilogue) {
            (Some(by_tiles), _) => by_tiles.finish(),
            (None, Some(epilogue)) => self.run_on_all_cores(epilogue)?,
            (None, None) => {}
        }
        Ok(())
    }

    pub fn sort<T>(&mut self, job: &Sorting) -> Result<()> {
        macro_rules! with {
            ($ty:ty) => {
                // SAFETY: they are different buffers of such numbers.
                unsafe {
                    sorts::sort::<$ty>(
                        self.threads,
                        job,
                        self.input(job.keys),
                        self.output(job.sorted),
                        self.output(job.indices),
                    )
                }
            };
        }
        match const { size_of::<T>() } {
            1 => with!(u8),
            2 => with!(u16),
            4 => with!(u32),
            _ => with!(u64),
        }
    }

    pub fn transform<T>(&mut self, job @ &Transform { spans: [x, out], .. }: &Transform) -> Result<()> {
        macro_rules! with {
            ($planner:ident) => {{
                // SAFETY: they are different buffers of such numbers.
                let (x, out) = unsafe { (self.input(x), self.output(out)) };
                self.$planner.transform(self.threads, job, x, out)
            }};
        }
        if const { size_of::<T>() == 4 } { with!(f32_planner) } else { with!(f64_planner) }
    }
}
