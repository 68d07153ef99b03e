//! The matrix product as a primitive.

use std::marker::PhantomData;
use std::sync::OnceLock;

use crate::array::graph::node::Node;
use crate::array::graph::primitive::{FusedEpilogue, Primitive, PrimitiveLaunch};
use crate::array::graph::strided::{Strided, StridedView};
use crate::ops::matmul::Configuration;
use crate::ops::{Gemm, Matrix, Precision};
use crate::{Number, Result, Slice, SliceRef};

/// Where a batch of matrices lies in a stored array.
#[derive(Clone, Copy)]
pub struct MatrixLayout {
    pub offset: usize,
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub batch_stride: usize,
    pub row_stride: usize,
    pub column_stride: usize,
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

    pub fn is_column_major(self) -> bool {
        self.row_stride == 1 && self.column_stride > 1
    }

    /// The whole batch as one tall matrix, if its rows are evenly spaced.
    fn stacked(self) -> Option<Self> {
        let is_even = self.batch_stride == self.rows * self.row_stride;
        is_even.then_some(Self { batches: 1, rows: self.batches * self.rows, ..self })
    }

    /// The elements of `node`, from the offset on.
    pub fn elements<T: Number>(self, node: &Node) -> Result<SliceRef<'_, T>> {
        Ok(node.bytes()?.alias().retyped_as::<T>(node.len).into_range(self.offset))
    }

    fn matrix<T>(self, elements: &Slice<T>) -> Matrix<&Slice<T>> {
        Matrix::new(elements, [self.rows, self.columns])
            .strides([self.row_stride, self.column_stride])
            .batch(self.batches, self.batch_stride)
    }
}

/// The product of two inputs.
///
/// The first launch fixes the order in which its terms are added, so that a later one has the same bits
/// whatever its epilogue, the tuning or the free memory.
#[derive(Clone)]
pub struct MatrixProduct<T> {
    a: MatrixLayout,
    b: MatrixLayout,
    precision: Precision,
    /// A batch that shares one B is multiplied as one tall matrix.
    is_stacked: OnceLock<bool>,
    configuration: OnceLock<Configuration>,
    element: PhantomData<T>,
}

impl<T: Number> Primitive for MatrixProduct<T> {
    fn launch(&self, launch: &PrimitiveLaunch) -> Result<()> {
        self.launch_with(FusedEpilogue::default(), launch).map(drop)
    }

    fn has_epilogue(&self) -> bool {
        true
    }

    fn launch_with(&self, epilogue: FusedEpilogue, launch: &PrimitiveLaunch) -> Result<bool> {
        // A rehearsal must not count as the first launch.
        if launch.is_rehearsal {
            self.clone().multiply(epilogue, launch)
        } else {
            self.multiply(epilogue, launch)
        }
    }
}

impl<T: Number> MatrixProduct<T> {
    pub fn new(a: MatrixLayout, b: MatrixLayout, precision: Precision) -> Self {
        Self {
            a,
            b,
            precision,
            is_stacked: OnceLock::new(),
            configuration: OnceLock::new(),
            element: PhantomData,
        }
    }

    /// It returns false if one of the epilogue's addends does not lie as matrices do.
    fn multiply(
        &self,
        FusedEpilogue { steps, addends }: FusedEpilogue,
        launch: &PrimitiveLaunch,
    ) -> Result<bool> {
        let Self { mut a, mut b, .. } = *self;
        let layouts = addends.iter().map(|addend| MatrixLayout::of(&addend.shape, &addend.map));
        let Some(mut layouts) = layouts.collect::<Option<Vec<_>>>() else { return Ok(false) };
        let stacked: Option<Vec<_>> = layouts.iter().map(|layout| layout.stacked()).collect();
        if *self.is_stacked.get_or_init(|| b.batch_stride == 0 && a.stacked().is_some() && stacked.is_some())
        {
            let Some(stacked) = stacked else { return Ok(false) };
            a = a.stacked().unwrap_or(a);
            b.batches = 1;
            layouts = stacked;
        }

        let a_elements = a.elements::<T>(&launch.inputs[0])?;
        let b_elements = b.elements(&launch.inputs[1])?;
        let addend_elements = addends
            .iter()
            .zip(&layouts)
            .map(|(addend, layout)| layout.elements(&addend.node))
            .collect::<Result<Vec<_>>>()?;
        let mut gemm = Gemm::new(a.matrix(&a_elements), b.matrix(&b_elements))
            .precision(self.precision)
            .epilogue_chain(steps)
            .repeatable(&self.configuration);
        for (number, (layout, elements)) in layouts.iter().zip(&addend_elements).enumerate() {
            gemm = gemm.addend(number, layout.matrix(elements));
        }
        let mut output = launch.output(0);
        let c = Matrix::new_mut(&mut output, [a.rows, b.columns]).batch(a.batches, a.rows * b.columns);
        gemm.enqueue(c).map(|()| true)
    }
}
