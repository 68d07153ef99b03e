//! Matrix product nodes, and the epilogues that can be fused into them.

use std::sync::{Arc, OnceLock};

use kernmill_lang::device_fn::{Erased, Operands};

use super::node::{Line, Node};
use super::strided::{Strided, StridedView};
use crate::ops::matmul::Configuration;
use crate::ops::{Gemm, Matrix, Precision};
use crate::{Buffer, Number, Result, Slice, SliceRef};

/// Where a batch of matrices lies in a stored array.
#[derive(Clone, Copy)]
pub struct MatrixLayout {
    offset: usize,
    batches: usize,
    rows: usize,
    columns: usize,
    batch_stride: usize,
    row_stride: usize,
    column_stride: usize,
}

impl MatrixLayout {
    /// For a `shape` of at least two axes. `None` unless `map` has one stride for the whole batch, and none
    /// is negative.
    pub fn of(shape: &[usize], map: &Strided) -> Option<Self> {
        let row_axis = shape.len() - 2;
        let batch = StridedView::new(&shape[..row_axis], map);
        if batch.shape.len() > 1 {
            return None;
        }
        Some(Self {
            offset: map.offset as usize,
            batches: batch.shape.iter().product(),
            rows: shape[row_axis],
            columns: shape[row_axis + 1],
            batch_stride: batch.map.stride(0).try_into().ok()?,
            row_stride: map.stride(row_axis).try_into().ok()?,
            column_stride: map.stride(row_axis + 1).try_into().ok()?,
        })
    }

    pub fn dense(batches: usize, rows: usize, columns: usize) -> Self {
        Self {
            offset: 0,
            batches,
            rows,
            columns,
            batch_stride: rows * columns,
            row_stride: columns,
            column_stride: 1,
        }
    }

    /// The whole batch as one tall matrix, if its rows are evenly spaced.
    fn stacked(self) -> Option<Self> {
        let is_even = self.batch_stride == self.rows * self.row_stride;
        is_even.then_some(Self { batches: 1, rows: self.batches * self.rows, ..self })
    }

    /// The elements of `node`, from the offset on.
    fn elements<T: Number>(self, node: &Node) -> Result<SliceRef<'_, T>> {
        Ok(node.bytes()?.alias().retyped_as::<T>(node.len).into_range(self.offset))
    }

    fn matrix<T>(self, elements: &Slice<T>) -> Matrix<&Slice<T>> {
        Matrix::new(elements, [self.rows, self.columns])
            .strides([self.row_stride, self.column_stride])
            .batch(self.batches, self.batch_stride)
    }
}

/// An elementwise function of a product, and of at most one other stored array.
#[derive(Default)]
pub struct FusedEpilogue {
    /// A [chain](kernmill_lang::device_fn::chain).
    pub steps: Vec<(Erased, Operands)>,
    pub bias: Option<FusedBias>,
}

/// An epilogue's other array, broadcast to the product's shape.
pub struct FusedBias {
    pub node: Arc<Node>,
    pub layout: MatrixLayout,
}

impl FusedEpilogue {
    fn can_stack(&self) -> bool {
        self.bias.as_ref().is_none_or(|bias| bias.layout.stacked().is_some())
    }
}

/// [`MatrixProduct::launch`] for one element type.
type TypedLaunch = fn(&MatrixProduct, &[Arc<Node>], FusedEpilogue, Buffer<u8>) -> Result<()>;

/// The product of a node's two inputs.
///
/// One that was computed with an epilogue is not stored, and may be computed again. The first launch fixes
/// the order in which its terms are added, so that a later one has the same bits whatever its epilogue, the
/// tuning or the free memory.
#[derive(Clone)]
pub struct MatrixProduct {
    a: MatrixLayout,
    b: MatrixLayout,
    precision: Precision,
    line: Line,
    launch: TypedLaunch,
    is_stacked: OnceLock<bool>,
    configuration: OnceLock<Configuration>,
}

impl MatrixProduct {
    pub fn new<T: Number>(a: MatrixLayout, b: MatrixLayout, precision: Precision, line: Line) -> Self {
        let launch = Self::launch_as::<T>;
        Self { a, b, precision, line, launch, is_stacked: OnceLock::new(), configuration: OnceLock::new() }
    }

    /// Whether a batch that shares one B is multiplied as one tall matrix.
    fn is_stacked(&self, epilogue: &FusedEpilogue) -> bool {
        *self
            .is_stacked
            .get_or_init(|| self.b.batch_stride == 0 && self.a.stacked().is_some() && epilogue.can_stack())
    }

    pub fn can_take(&self, epilogue: &FusedEpilogue) -> bool {
        !self.is_stacked(epilogue) || epilogue.can_stack()
    }

    /// Fills `output` from the node's two inputs.
    pub fn launch(&self, inputs: &[Arc<Node>], epilogue: FusedEpilogue, output: Buffer<u8>) -> Result<()> {
        (self.launch)(self, inputs, epilogue, output)
    }

    fn launch_as<T: Number>(
        &self,
        inputs: &[Arc<Node>],
        epilogue: FusedEpilogue,
        output: Buffer<u8>,
    ) -> Result<()> {
        let Self { mut a, mut b, .. } = *self;
        let mut bias = epilogue.bias.as_ref().map(|bias| (&bias.node, bias.layout));
        if self.is_stacked(&epilogue) {
            a = a.stacked().unwrap_or(a);
            b.batches = 1;
            bias = bias.map(|(node, layout)| (node, layout.stacked().unwrap_or(layout)));
        }
        let a_elements = a.elements(&inputs[0])?;
        let b_elements = b.elements(&inputs[1])?;
        let bias_elements = bias.map(|(node, layout)| layout.elements(node)).transpose()?;
        let mut gemm = Gemm::new(a.matrix(&a_elements), b.matrix(&b_elements))
            .precision(self.precision)
            .epilogue_chain(epilogue.steps)
            .repeatable(&self.configuration);
        if let (Some((_, layout)), Some(elements)) = (bias, &bias_elements) {
            gemm = gemm.bias(layout.matrix(elements));
        }
        let matrix_len = a.rows * b.columns;
        let mut output = output.retyped_as::<T>(a.batches * matrix_len);
        let c = Matrix::new_mut(&mut output, [a.rows, b.columns]).batch(a.batches, matrix_len);
        gemm.launch_for("matmul", self.line, c)
    }
}
