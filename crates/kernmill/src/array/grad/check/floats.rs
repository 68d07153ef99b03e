//! The floats of an array of any element type, copied to the host.

use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use crate::array::build::params::Parts;
use crate::array::graph::node::Node;
use crate::array::graph::value::{NumberType, Value};
use crate::{Result, bf16, f16};

/// An array on the host.
#[derive(Clone)]
pub struct Floats {
    pub node: Arc<Node>,
    bytes: Vec<u8>,
    /// The type and first byte of each float.
    places: Vec<(NumberType, usize)>,
}

impl Floats {
    pub fn new(node: &Arc<Node>, bytes: Vec<u8>) -> Self {
        let mut places = vec![];
        for element in 0..node.len {
            node.ty.leaves(element * node.ty.size(), &mut |leaf, at| match *leaf {
                Type::Scalar(scalar) if scalar.is_float() => {
                    places.push((NumberType { scalar, complex: false }, at))
                }
                _ => {}
            });
        }
        Self { node: node.clone(), bytes, places }
    }

    pub async fn read(arrays: &Vec<Arc<Node>>) -> Result<Vec<Self>> {
        let parts = Parts::of(arrays);
        let mut all = vec![];
        parts.check().and_then(|()| crate::array::fuse::evaluate(&parts.nodes))?;
        for node in parts.nodes {
            all.push(Self::new(node, node.bytes()?.read_async().await?));
        }
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        let value = |&(kind, at): &(NumberType, usize)| kind.values(&self.bytes[at..][..kind.size()]);
        self.places.iter().flat_map(value).map(|value| value.parts().0)
    }

    /// With each float changed, and rounded to its type.
    pub fn changed(&self, change: &mut dyn FnMut(usize, f64) -> f64) -> Self {
        let mut own = self.clone();
        let mut bytes = vec![];
        for (k, (&(kind, at), value)) in self.places.iter().zip(self.values()).enumerate() {
            kind.write(Value::Float(change(k, value), 0.0), &mut bytes);
            own.bytes[at..][..kind.size()].copy_from_slice(&std::mem::take(&mut bytes));
        }
        own
    }

    pub fn upload(&self) -> Arc<Node> {
        let Node { device, shape, ty, .. } = &*self.node;
        Node::given(device, shape.clone(), ty, device.upload(&self.bytes))
    }

    /// That of its coarsest float.
    pub fn epsilon(&self) -> f64 {
        let epsilon = |&(kind, _): &(NumberType, usize)| match kind.scalar {
            Scalar::F16 => f16::EPSILON.into(),
            Scalar::Bf16 => bf16::EPSILON.into(),
            Scalar::F32 => f32::EPSILON.into(),
            _ => f64::EPSILON,
        };
        self.places.iter().map(epsilon).fold(f64::EPSILON, f64::max)
    }

    /// The root mean square.
    pub fn typical(&self) -> f64 {
        (self.values().map(|value| value * value).sum::<f64>() / self.places.len() as f64).sqrt()
    }
}
