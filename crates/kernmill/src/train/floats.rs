//! Some [`Params`] as arrays of plain floats. An array of vectors counts as that of its
//! [components](crate::array::build::components).

use std::sync::Arc;

use crate::array::build::components::{VectorLayout, only_float};
use crate::array::build::params::{Parts, name_among};
use crate::array::graph::node::Node;
use crate::support::caller::{self, blame};
use crate::{Error, Params, Result};

/// The instance of a generic function for the float that this `Type` is made of.
macro_rules! for_float {
    ($ty:expr, $function:ident $(, $more:ty)?) => {{
        use kernmill_lang::abi::types::Scalar;
        match crate::array::build::components::only_float($ty) {
            Some(Scalar::F16) => $function::<crate::f16 $(, $more)?>,
            Some(Scalar::Bf16) => $function::<crate::bf16 $(, $more)?>,
            Some(Scalar::F32) => $function::<f32 $(, $more)?>,
            _ => $function::<f64 $(, $more)?>,
        }
    }};
}

pub(super) use for_float;

/// There is at least one, and all are on one device.
pub struct FloatArrays {
    pub components: Vec<Arc<Node>>,
    layouts: Vec<Option<VectorLayout>>,
}

impl FloatArrays {
    #[track_caller]
    pub fn of(operation: &str, params: &impl Params) -> Result<Self> {
        let line = caller::line();
        let parts = Parts::of(params);
        parts.check()?;
        let refuse = |rule: String| Err(blame(operation, line, Error::invalid(rule)));
        let Some(first) = parts.nodes.first() else {
            return refuse("there must be at least one array".into());
        };
        for (k, node) in parts.nodes.iter().enumerate() {
            if node.device != first.device {
                let other = node.device.in_place_of(&first.device);
                return refuse(format!(
                    "{} is on {other}: they must all be on one device",
                    name_among(params, k)
                ));
            }
            if only_float(node.ty).is_none() {
                let name = name_among(params, k);
                return refuse(format!("{name} is of `{}`, and must be made of floats of one type", node.ty));
            }
        }
        let layouts = Vec::from_iter(parts.nodes.iter().map(|node| VectorLayout::of(node.ty)));
        let unpacked = |(node, layout): (&&Arc<Node>, &Option<VectorLayout>)| {
            layout.as_ref().map_or_else(|| Arc::clone(node), |layout| layout.components(node))
        };
        Ok(Self { components: parts.nodes.iter().zip(&layouts).map(unpacked).collect(), layouts })
    }

    /// Other `components`, in the types of the arrays that these were made from.
    pub fn repacked(&self, components: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
        let packed = |(node, layout): (Arc<Node>, &Option<VectorLayout>)| {
            layout.as_ref().map(|layout| layout.vectors(&node)).unwrap_or(node)
        };
        components.into_iter().zip(&self.layouts).map(packed).collect()
    }
}
