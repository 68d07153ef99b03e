//! Arrays of vectors, as arrays of their components.
//!
//! A *vector* is a struct or an array that is made of floats of one type, such as a `Vec3` or a `[[f32; 2]; 2]`. Its
//! *components* are those floats in the order of its fields, without any padding. They make one more axis.

use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use super::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::node::{Inputs, Node};
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::Dims;
use crate::{Array, Element, Result, Slice, kernel, thread};

/// The type of its floats, if it is made of floats of one type and of nothing else.
pub const fn only_float(ty: &Type) -> Option<Scalar> {
    match ty {
        Type::Scalar(float @ (Scalar::F16 | Scalar::Bf16 | Scalar::F32 | Scalar::F64)) => Some(*float),
        Type::Array(item, 1..) => only_float(item),
        Type::Struct(layout) => {
            let [first, rest @ ..] = layout.fields else { return None };
            let Some(float) = only_float(&first.ty) else { return None };
            let mut k = 0;
            while k < rest.len() {
                match only_float(&rest[k].ty) {
                    Some(other) if other as u8 == float as u8 => k += 1,
                    _ => return None,
                }
            }
            Some(float)
        }
        _ => None,
    }
}

/// How a vector's components lie in it.
#[derive(Clone)]
pub struct VectorLayout {
    vector: &'static Type,
    pub float: &'static Type,
    /// Of each component, counted in floats.
    offsets: Vec<u32>,
}

impl VectorLayout {
    /// `None` for any other type, a plain float included.
    pub fn of(vector: &'static Type) -> Option<Self> {
        let float = match only_float(vector).filter(|_| !matches!(vector, Type::Scalar(_)))? {
            Scalar::F16 => &Type::Scalar(Scalar::F16),
            Scalar::Bf16 => &Type::Scalar(Scalar::Bf16),
            Scalar::F32 => &Type::Scalar(Scalar::F32),
            _ => &Type::Scalar(Scalar::F64),
        };
        let mut offsets = vec![];
        vector.leaves(0, &mut |_, offset| offsets.push((offset / float.size()) as u32));
        Some(Self { vector, float, offsets })
    }

    /// That of the components of an array of this `shape`.
    pub fn shape_of_components(&self, shape: &[usize]) -> Dims {
        shape.iter().copied().chain([self.offsets.len()]).collect()
    }

    pub fn components(&self, vectors: &Arc<Node>) -> Arc<Node> {
        let shape = self.shape_of_components(&vectors.shape);
        let layout = self.clone();
        self.repacked(vectors, self.float, &shape, &self.offsets, self.stride())
            .with_rule(&[vectors], || linear(move |seed| layout.vectors(seed)))
    }

    /// The reverse of [`Self::components`].
    pub fn vectors(&self, components: &Arc<Node>) -> Arc<Node> {
        // An array that carries an error has no axes.
        let shape = components.shape.split_last().map_or(&[][..], |(_, shape)| shape);
        // Padding may hold anything, and gets the first component.
        let source = |offset| self.offsets.iter().position(|&own| own == offset).unwrap_or(0) as u32;
        let sources = Vec::from_iter((0..self.stride() as u32).map(source));
        let layout = self.clone();
        self.repacked(components, self.vector, shape, &sources, self.offsets.len())
            .with_rule(&[components], || linear(move |seed| layout.components(seed)))
    }

    /// The floats that one vector has room for.
    fn stride(&self) -> usize {
        self.vector.size() / self.float.size()
    }

    /// Takes the floats of `input` in runs of `run`, and makes of each the floats at `sources`.
    fn repacked(
        &self,
        input: &Arc<Node>,
        ty: &'static Type,
        shape: &[usize],
        sources: &[u32],
        run: usize,
    ) -> Arc<Node> {
        let moves_nothing = sources.iter().copied().eq(0..run as u32);
        if let Some(Ok(bytes)) = input.value.get().filter(|_| moves_nothing) {
            return Node::traced(&input.device, shape.into(), ty, Ok(bytes.alias()), input.trace);
        }
        let sources = match input.device.upload_now(sources) {
            Ok(buffer) => Array::stored(buffer, &[sources.len()]),
            Err(error) => Array::failed(&input.device, error),
        };
        let launch = match self.float.size() {
            2 => launch_repack::<u16>,
            4 => launch_repack::<u32>,
            _ => launch_repack::<u64>,
        };
        let signature = PrimitiveSignature {
            name: "components",
            inputs: &[input, &sources.node],
            outputs: [ArrayType::new(ty, shape)],
        };
        let [output] = signature.call(move |call: &PrimitiveLaunch| {
            launch(call.inputs[0].bytes()?, run, &call.input(1)?, &mut call.output_bytes(0))
        });
        output
    }
}

/// The rule of a linear function of one input, whose transpose is `transposed`.
fn linear(transposed: impl Fn(&Arc<Node>) -> Arc<Node> + Send + Sync + 'static) -> Rule {
    Rule::Plain(Arc::new(move |_, seed| Inputs::from_iter([transposed(seed)])))
}

#[kernel]
fn repack<W: Element>(from: &[W], run: usize, sources: &[u32], to: &mut [W]) {
    let i = thread::index();
    to[i] = from[i / sources.len() * run + sources[i % sources.len()] as usize];
}

/// `W` is as wide as the floats.
fn launch_repack<W: Element>(
    from: &Slice<u8>,
    run: usize,
    sources: &Slice<u32>,
    to: &mut Slice<u8>,
) -> Result<()> {
    repack::<W>(&from.reinterpret(), run, sources, &mut to.reinterpret_mut()).launch_each()
}
