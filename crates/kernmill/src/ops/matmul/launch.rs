//! Validates a product, chooses its configuration, and starts it.

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::chain;

use super::configuration::{GemmProblem, GemmShape, OperandLayout};
use super::epilogue::{self, GemmOutput};
use super::job::{self, ByteKernels, DoubleKernels, FloatKernels, IntegerKernels, KernelFamily, Scratch};
use super::operand::GemmOperand;
use super::{Gemm, GemmPath, Matrix, native, split_k};
use crate::runtime::call::NARROW_INDICES;
use crate::support::caller::attempt;
use crate::{Error, ErrorKind, Number, Result, Slice};

pub const fn scalar<T: Number>() -> Scalar {
    if let Type::Scalar(scalar) = T::TYPE { scalar } else { Scalar::I32 }
}

impl<'a, T: Number, U: Number> Gemm<'a, T, U> {
    /// Enqueues it. No two elements of `c` may be the same.
    #[track_caller]
    pub fn launch(&self, c: Matrix<&mut Slice<U>>) -> Result<()> {
        attempt("gemm", || self.enqueue(c))
    }

    /// As `launch`, with errors that name the shapes, and not yet the operation or the line.
    pub(crate) fn enqueue(&self, c: Matrix<&mut Slice<U>>) -> Result<()> {
        let shape = c.with_slice(());
        let launched = self.validate(&c).and_then(|()| {
            let c = if self.has_one_column() { c.transposed() } else { c };
            match self.oriented() {
                _ if c.shape.contains(&0) => Ok(()),
                gemm if const { matches!(scalar::<T>(), Scalar::F64) } => gemm.run::<f64, DoubleKernels>(c),
                gemm if const { matches!(scalar::<T>(), Scalar::U64 | Scalar::I64) } => {
                    gemm.run::<i64, IntegerKernels>(c)
                }
                gemm if const { matches!(scalar::<T>(), Scalar::F16 | Scalar::Bf16 | Scalar::F32) } => {
                    gemm.run::<f32, FloatKernels>(c)
                }
                gemm if const { matches!(scalar::<T>(), Scalar::I8) } => gemm.run::<i32, ByteKernels>(c),
                gemm => gemm.run::<i32, IntegerKernels>(c),
            }
        });
        launched.map_err(|error| {
            error.reworded(|error| format!("{:?} by {:?} into {shape:?}: {error}", self.a, self.b))
        })
    }

    fn validate(&self, c: &Matrix<&mut Slice<U>>) -> Result<()> {
        let Self { a, b, .. } = self;
        let addends = || {
            ["bias", "residual", "third addend"]
                .into_iter()
                .zip(self.addends)
                .filter_map(|(name, own)| Some((name, own?)))
        };
        let [batch, m, n] = c.shape;
        let within_slices = a.validate("a").and(b.validate("b")).and(c.validate("c"));
        within_slices
            .and(addends().try_for_each(|(name, addend)| addend.validate(name)))
            .map_err(Error::invalid)?;
        let broadcasts =
            |shape: [usize; 3]| shape.into_iter().zip(c.shape).all(|(own, len)| own == 1 || own == len);
        let mut devices = [a, b]
            .map(|side| side.slice.device())
            .into_iter()
            .chain(addends().map(|(_, addend)| addend.slice.device()));
        let rule = if devices.any(|device| device != c.slice.device()) {
            "they must be on one device".into()
        } else if a.shape[2] != b.shape[1] {
            format!("the inner sizes {} and {} must match", a.shape[2], b.shape[1])
        } else if [a.shape[1], b.shape[2]] != [m, n] {
            format!("the output must be {} by {}", a.shape[1], b.shape[2])
        } else if [a, b].iter().any(|operand| ![1, batch].contains(&operand.shape[0])) {
            format!("each side's batch must be 1 or the output's {batch}")
        } else if let Some((name, addend)) = addends().find(|(_, addend)| !broadcasts(addend.shape)) {
            format!("each axis of the {name} {addend:?} must be 1 or the output's")
        } else if c.may_overlap() {
            format!("the output's strides {:?} may give two elements one place", c.strides)
        } else if a.shape[2] as u64 >= NARROW_INDICES {
            return Err(Error::new(ErrorKind::Limit, "the inner size is beyond the limit of 2^31"));
        } else {
            return Ok(());
        };
        Err(Error::invalid(rule))
    }

    fn has_one_column(&self) -> bool {
        self.b.shape[2] == 1
    }

    /// The product as kernels take it. An output of one column is the one row of the transposed product.
    pub(super) fn oriented(&self) -> Self {
        if !self.has_one_column() {
            return self.clone();
        }
        let addends = self.addends.map(|addend| addend.map(Matrix::transposed));
        Self { a: self.b.transposed(), b: self.a.transposed(), addends, ..self.clone() }
    }

    fn operands(&self) -> [GemmOperand<'a, T>; 2] {
        [self.a, self.b.transposed()]
            .map(|operand| if operand.strides[0] == 0 { operand.batch(1, 0) } else { operand })
    }

    pub(super) fn problem(&self) -> GemmProblem {
        let [batches, m, n] = self.shape();
        let layouts = self.operands().map(|operand| OperandLayout {
            k_major: operand.is_k_major(),
            is_aligned: size_of::<T>() <= 2 && operand.tensor().has_aligned_lines(),
            is_broadcast: operand.shape[0] == 1,
        });
        GemmProblem {
            scalar: scalar::<T>(),
            shape: GemmShape { batches, m, n, k: self.a.shape[2] },
            layouts,
            precision: self.precision,
            forced_path: self.path,
        }
    }

    /// It accumulates in `S`.
    fn run<S: Number, K: KernelFamily<T, S>>(&self, c: Matrix<&mut Slice<U>>) -> Result<()> {
        let device = self.a.slice.device();
        let operands = self.operands();
        let mut problem = self.problem();
        problem.shape.batches = c.shape[0];
        let steps = self.epilogue_steps();
        let has_steps = !steps.is_empty();
        let nothing = device.allocate(0)?;
        let mut out = GemmOutput {
            c,
            addends: self.addends.map(|addend| addend.unwrap_or(Matrix::new(&nothing, [1, 1]))),
            function: chain(steps, epilogue::identity()),
            alpha: self.alpha.cast(),
            beta: self.beta.cast(),
        };
        if problem.shape.k == 0 {
            return split_k::reduce(&device.allocate(0)?, 0, &mut out);
        }

        let required = self.forced_configuration.or_else(|| self.first_configuration?.get().copied());
        let mut configuration =
            required.or_else(|| problem.choose(device)).ok_or_else(|| self.unsupported())?;
        if configuration.path == GemmPath::Cpu {
            return native::launch([self.a, self.b], out, has_steps);
        }
        let scratch = Scratch::new(device, operands, &problem, &configuration, self.scratch_limit).or_else(
            |error| {
                let may_go_without =
                    matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory) && required.is_none();
                configuration =
                    problem.choose_without_scratch(device).filter(|_| may_go_without).ok_or(error)?;
                Scratch::new(device, operands, &problem, &configuration, 0)
            },
        )?;
        if self.first_configuration.is_some_and(|first| *first.get_or_init(|| configuration) != configuration)
        {
            // Another thread has chosen in the meantime.
            drop(scratch);
            return self.run::<S, K>(out.c);
        }
        job::run::<T, S, U, K>(operands, &configuration, scratch, &mut out)
    }

    fn unsupported(&self) -> Error {
        let message = format!(
            "the path {:?} cannot do it in `{}` at {:?} precision on {}",
            self.path.unwrap_or(GemmPath::Blocked),
            scalar::<T>(),
            self.precision,
            self.a.slice.device()
        );
        Error::new(ErrorKind::Unsupported, message)
    }
}
