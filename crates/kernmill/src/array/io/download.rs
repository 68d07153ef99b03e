//! Bringing many arrays to the host.
//!
//! Each read is a round trip to the device, and on wgpu one takes longer the more buffers there are. So small
//! arrays are packed into one buffer on the device, and read together.

use std::sync::Arc;

use super::FileError;
use crate::Result;
use crate::array::graph::node::Node;

/// The most arrays that share a read, and the most bytes that each of them has.
const MOST_PACKED: usize = 512;
const SMALL: usize = 16 << 10;
/// A device copies whole words without a kernel.
const ALIGNMENT: usize = 4;

/// Waits for each array, in order, and gives `take` its number and its bytes.
pub fn each(
    nodes: &[&Arc<Node>],
    mut take: impl FnMut(usize, &[u8]) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let go_together = |a: &&Arc<Node>, b: &&Arc<Node>| size(a).max(size(b)) <= SMALL && a.device == b.device;
    let mut number = 0;
    for group in nodes.chunk_by(go_together).flat_map(|run| run.chunks(MOST_PACKED)) {
        let packed = read_packed(group)?;
        let mut start = 0;
        for node in group {
            if let Some(packed) = &packed {
                take(number, &packed[start..start + size(node)])?;
                start += slot(node);
            } else {
                take(number, &node.read()?.read()?)?;
            }
            number += 1;
        }
    }
    Ok(())
}

/// The bytes of each array, in its [`slot`]. `None` if they are to be read one by one.
fn read_packed(group: &[&Arc<Node>]) -> Result<Option<Vec<u8>>> {
    if group.len() == 1 {
        return Ok(None);
    }
    // A program whose device is full must still be able to save.
    let Ok(mut packed) = group[0].device.zeros(group.iter().map(|node| slot(node)).sum()) else {
        return Ok(None);
    };
    let mut start = 0;
    for node in group {
        packed.slice_mut(start..start + size(node)).copy_from(node.read()?)?;
        start += slot(node);
    }
    packed.read().map(Some)
}

fn size(node: &Node) -> usize {
    node.len.saturating_mul(node.ty.size())
}

fn slot(node: &Node) -> usize {
    size(node).next_multiple_of(ALIGNMENT)
}
