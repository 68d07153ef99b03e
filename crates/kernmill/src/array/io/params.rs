//! Files of [`Params`].

use std::collections::HashSet;
use std::path::Path;

use super::stored::Conversion;
use super::{Archive, ArchiveWriter, malformed};
use crate::array::build::params::{Parts, replaced};
use crate::array::graph::value::NumberType;
use crate::support::caller;
use crate::{Params, Result};

/// Each array's name and type in a file.
fn entries(parts: &Parts, path: &Path) -> Result<Vec<(String, NumberType)>> {
    parts.check()?;
    let entry = |(k, name): (usize, &String)| {
        let name = if name.is_empty() { "arr_0" } else { name };
        let ty = parts.nodes[k].ty;
        let kind = NumberType::of_type(ty)
            .ok_or_else(|| malformed(format!("`{name}`: no file can hold `{ty}`")).at(path));
        Ok((name.into(), kind?))
    };
    parts.names.iter().enumerate().map(entry).collect()
}

/// Waits for the arrays of `params`, and writes them as [`ArchiveWriter::save`] does, to a `.safetensors` or
/// `.npz` file. Each is named for where it is, such as `layers.0.bias`, as in PyTorch.
#[track_caller]
pub fn save(params: &impl Params, path: impl AsRef<Path>) -> Result<()> {
    let _caller = caller::enter(caller::line());
    let parts = Parts::named(params);
    let entries = entries(&parts, path.as_ref())?.into_iter().zip(parts.nodes);
    entries
        .fold(ArchiveWriter::new(), |writer, ((name, kind), node)| writer.with(name, kind, node))
        .save(path)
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
        let node = nodes.push_mut(archive.read(&like.device, like.ty, name, Conversion::Minifloats)?);
        if node.shape != like.shape {
            let found = &node.shape;
            let wanted = &like.shape;
            return Err(
                malformed(format!("`{name}`: its shape is {found:?}, and must be {wanted:?}")).at(path)
            );
        }
    }
    Ok(replaced(like, nodes))
}
