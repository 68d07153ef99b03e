//! Files of [`Params`].

use std::collections::HashSet;
use std::path::Path;

use super::stored::Conversion;
use super::{Archive, ArchiveWriter, malformed};
use crate::array::build::components::VectorLayout;
use crate::array::build::params::{Parts, replaced};
use crate::array::graph::node::Node;
use crate::array::graph::value::NumberType;
use crate::support::caller;
use crate::{Params, Result};

/// The layout of its elements, if a file holds them as their components. A file has complex numbers of its own.
fn vector_layout(node: &Node) -> Option<VectorLayout> {
    VectorLayout::of(node.ty).filter(|_| node.ty.complex_part().is_none())
}

/// Each array's name and type in a file.
fn entries(parts: &Parts, path: &Path) -> Result<Vec<(String, NumberType)>> {
    parts.check()?;
    let entry = |(k, name): (usize, &String)| {
        let name = if name.is_empty() { "arr_0" } else { name };
        let ty = vector_layout(parts.nodes[k]).map_or(parts.nodes[k].ty, |layout| layout.float);
        let kind = NumberType::of_type(ty)
            .ok_or_else(|| malformed(format!("`{name}`: no file can hold `{ty}`")).at(path));
        Ok((name.into(), kind?))
    };
    parts.names.iter().enumerate().map(entry).collect()
}

/// Waits for the arrays of `params`, and writes them as [`ArchiveWriter::save`] does, to a `.safetensors` or
/// `.npz` file. Each is named for where it is, such as `layers.0.bias`, as in PyTorch. An element that is made of floats
/// of one type, such as a `Vec3`, is saved as one more axis of them, in the order of its fields.
#[track_caller]
pub fn save(params: &impl Params, path: impl AsRef<Path>) -> Result<()> {
    let _caller = caller::enter(caller::line());
    let parts = Parts::named(params);
    let entries = entries(&parts, path.as_ref())?.into_iter().zip(parts.nodes);
    let mut writer = ArchiveWriter::new();
    for ((name, kind), node) in entries {
        let components = vector_layout(node).map(|layout| layout.components(node));
        writer = writer.with(name, kind, components.as_ref().unwrap_or(node));
    }
    writer.save(path)
}

/// What [`save`] wrote, in the place of each array of `like`, whose shapes, types, devices and settings it
/// keeps. The file must have those arrays, and no others. It may be the index file of a sharded model. Floats
/// of 8 and 4 bits load into any float that holds them exactly.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::train;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let device = Device::best()?;
/// train::save(&vec![device.array(&[1.0f32, 2.0], [2])], &path)?;
/// let model = train::load(&vec![Array::<f32>::zeros(&device, [2])], &path)?;
/// assert_eq!(model[0].to_vec()?, [1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn load<P: Params>(like: &P, path: impl AsRef<Path>) -> Result<P> {
    let _caller = caller::enter(caller::line());
    let path = path.as_ref();
    let parts = Parts::named(like);
    let entries = entries(&parts, path)?;
    let mut archive = Archive::open(path)?;
    let places: HashSet<_> = entries.iter().map(|(name, _)| name).collect();
    if let Some(other) = archive.names().iter().find(|name| !places.contains(name)) {
        return Err(malformed(format!("it has `{other}`, for which the parameters have no place")).at(path));
    }
    let mut nodes = vec![];
    for ((name, _), like) in entries.iter().zip(&parts.nodes) {
        let layout = vector_layout(like);
        let (ty, wanted) = match &layout {
            Some(layout) => (layout.float, layout.shape_of_components(&like.shape)),
            None => (like.ty, like.shape.clone()),
        };
        let node = archive.read(&like.device, ty, name, Conversion::Minifloats)?;
        if node.shape != wanted {
            let found = &node.shape;
            return Err(
                malformed(format!("`{name}`: its shape is {found:?}, and must be {wanted:?}")).at(path)
            );
        }
        nodes.push(layout.map(|layout| layout.vectors(&node)).unwrap_or(node));
    }
    Ok(replaced(like, nodes))
}
