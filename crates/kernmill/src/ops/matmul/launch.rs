//! Checks a product, and starts it.

use kernmill_compiler::lang::device_fn::chain;
use kernmill_compiler::lang::types::{Scalar, Type};

use super::input::Input;
use super::job::{self, Doubles, Family, Floats, Integers, Scratch};
use super::output::{Output, unfinished};
use super::plan::{Layout, Problem};
use super::{Gemm, GemmPath, Matrix, hopper};
use crate::backend::Product;
use crate::runtime::call::NARROW_INDICES;
use crate::runtime::caller::{self, Line};
use crate::{Error, ErrorKind, Number, Result, Slice};

const fn scalar<T: Number>() -> Scalar {
    if let Type::Scalar(scalar) = T::TYPE { scalar } else { Scalar::I32 }
}

impl<'a, T: Number> Gemm<'a, T> {
    /// Enqueues it. No two elements of `c` may be the same.
    #[track_caller]
    pub fn launch(&self, c: Matrix<&mut Slice<T>>) -> Result<()> {
        self.clone().launch_for("gemm", caller::line(), c)
    }

    /// Errors name this operation and line.
    pub(crate) fn launch_for(self, name: &str, line: Line, c: Matrix<&mut Slice<T>>) -> Result<()> {
        let _caller = caller::enter(line);
        let shape = c.over_other(());
        let launched = self.admit(&c).and_then(|()| {
            let c = if self.is_upright() { c } else { c.transposed() };
            match self.upright() {
                _ if c.shape.contains(&0) => Ok(()),
                gemm if const { matches!(scalar::<T>(), Scalar::F64) } => gemm.run::<f64, Doubles>(c),
                gemm if const { matches!(scalar::<T>(), Scalar::U64 | Scalar::I64) } => {
                    gemm.run::<i64, Integers>(c)
                }
                gemm if const { matches!(scalar::<T>(), Scalar::F16 | Scalar::Bf16 | Scalar::F32) } => {
                    gemm.run::<f32, Floats>(c)
                }
                gemm => gemm.run::<i32, Integers>(c),
            }
        });
        launched.map_err(|error| {
            error.reworded(|error| {
                format!("{name}: {:?} by {:?} into {shape:?}: {error} ({line})", self.a, self.b)
            })
        })
    }

    fn admit(&self, c: &Matrix<&mut Slice<T>>) -> Result<()> {
        let (Self { a, b, bias, .. }, [batch, m, n]) = (self, c.shape);
        let within = a.admit("a").and(b.admit("b")).and(c.admit("c"));
        within.and(bias.map_or(Ok(()), |bias| bias.admit("bias"))).map_err(Error::invalid)?;
        let stretches =
            |own: [usize; 3]| own.into_iter().zip(c.shape).all(|(own, len)| own == 1 || own == len);
        Err(Error::invalid(
            if [a, b].into_iter().chain(bias).any(|side| side.slice.device() != c.slice.device()) {
                "they must be on one device".into()
            } else if a.shape[2] != b.shape[1] {
                format!("the inner sizes {} and {} must match", a.shape[2], b.shape[1])
            } else if [a.shape[1], b.shape[2]] != [m, n] {
                format!("the output must be {} by {}", a.shape[1], b.shape[2])
            } else if [a, b].iter().any(|side| ![1, batch].contains(&side.shape[0])) {
                format!("each side's batch must be 1 or the output's {batch}")
            } else if let Some(bias) = bias.filter(|bias| !stretches(bias.shape)) {
                format!("each axis of the bias {bias:?} must be 1 or the output's")
            } else if c.may_overlap() {
                format!("the output's strides {:?} may give two elements one place", c.strides)
            } else if a.shape[2] as u64 >= NARROW_INDICES {
                return Err(Error::new(ErrorKind::Limit, "the inner size is beyond the limit of 2^31"));
            } else {
                return Ok(());
            },
        ))
    }

    /// Kernels take an output of one column as the one row of the transposed product.
    fn is_upright(&self) -> bool {
        self.b.shape[2] != 1
    }

    pub(super) fn upright(&self) -> Self {
        let (a, b, bias) = (self.b.transposed(), self.a.transposed(), self.bias.map(Matrix::transposed));
        if self.is_upright() { self.clone() } else { Self { a, b, bias, ..self.clone() } }
    }

    fn inputs(&self) -> [Input<'a, T>; 2] {
        [self.a, self.b.transposed()].map(|side| if side.strides[0] == 0 { side.batch(1, 0) } else { side })
    }

    pub(super) fn problem(&self) -> Problem {
        let ([batches, m, n], has_hopper) = (self.shape(), hopper::is_on(self.a.slice.device()));
        let sides = self.inputs().map(|input| Layout {
            inward: input.runs_inward(),
            aligned: has_hopper && size_of::<T>() == 2 && hopper::can_read(input),
            shared: input.shape[0] == 1,
        });
        let (precision, path) = (self.precision, self.path);
        Problem { scalar: scalar::<T>(), sizes: [batches, m, n, self.a.shape[2]], sides, precision, path }
    }

    /// It accumulates in `S`.
    fn run<S: Number, K: Family<T, S>>(&self, c: Matrix<&mut Slice<T>>) -> Result<()> {
        let (device, inputs, steps, mut problem) =
            (self.a.slice.device(), self.inputs(), self.steps(), self.problem());
        problem.sizes[0] = c.shape[0];
        let (is_finished, factors) = (steps.is_empty(), [self.alpha, self.beta].map(Number::cast));
        let bias = self.bias.unwrap_or(Matrix::new(self.a.slice, [1, 1]));
        let mut out = Output { c, bias, finish: chain(steps, unfinished()), factors };
        if problem.sizes[3] == 0 {
            return out.gather(&device.allocate(0)?, 0);
        }
        let required = self.plan.or_else(|| self.first_plan?.get().copied());
        let mut plan = required.or_else(|| problem.choose(device)).ok_or_else(|| {
            let (path, precision) = (self.path.unwrap_or(GemmPath::Blocked), self.precision);
            let message = format!(
                "the path {path:?} cannot do it in `{}` at {precision:?} precision on {device}",
                problem.scalar
            );
            Error::new(ErrorKind::Unsupported, message)
        })?;
        if plan.path == GemmPath::Cpu {
            self.hand_over(&out.c)?;
            // Adding a negative zero changes nothing, not even the sign of a zero.
            out.factors = [(-0.0f32).cast(), S::ONE];
            return if is_finished { Ok(()) } else { out.gather(&device.allocate(0)?, 0) };
        }
        let scratch = Scratch::new(device, inputs, &problem, &plan, self.scratch).or_else(|error| {
            let is_lack =
                matches!(error.kind(), ErrorKind::Limit | ErrorKind::OutOfMemory) && required.is_none();
            plan = problem.without_scratch(device).filter(|_| is_lack).ok_or(error)?;
            Scratch::new(device, inputs, &problem, &plan, 0)
        })?;
        if self.first_plan.is_some_and(|first| *first.get_or_init(|| plan) != plan) {
            // Another thread has chosen in the meantime.
            drop(scratch);
            return self.run::<S, K>(out.c);
        }
        job::run::<T, S, K>(inputs, &plan, scratch, &mut out)
    }

    /// To a back end that has its own.
    fn hand_over(&self, c: &Matrix<&mut Slice<T>>) -> Result<()> {
        let (&Self { a, b, alpha, beta, .. }, [batch, m, n]) = (self, c.shape);
        let touches = [a.slice.touch(false)?, b.slice.touch(false)?, c.slice.touch(true)?];
        let (sizes, strides) = ([batch, m, n, a.shape[2]], [a.steps(), b.steps(), c.steps()]);
        let (scalar, factors) = (scalar::<T>(), [alpha.cast(), beta.cast()]);
        c.slice.device().run_own("matmul_cpu", &touches, move |backend, spans| {
            backend.multiply(&Product {
                scalar,
                sizes,
                spans: [spans[0], spans[1], spans[2]],
                strides,
                factors,
            })
        })
    }
}
