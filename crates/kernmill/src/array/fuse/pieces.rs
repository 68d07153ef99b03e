//! Copying the stored pieces of a concatenation by a launch for each [batch](super::batch), and not one for each piece.

use std::sync::Arc;

use kernmill_compiler::ir::BinOp;
use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_lang::abi::types::Type;
use kernmill_lang::data::Data;
use smallvec::SmallVec;

use super::batch::{Batch, batch_len, new_call};
use super::group::{FusedStep, Group, StepKind};
use crate::array::graph::node::Node;
use crate::array::graph::strided::{Strided, StridedView};
use crate::runtime::call::NARROW_INDICES;
use crate::{Result, Slice};

/// Fewer pieces each get a kernel that suits their strides.
const FEWEST_PIECES: usize = 4;
/// How many units a thread copies.
const RUN: usize = 4;

/// A contiguous run of `source`, which becomes rows of the output. Its numbers are in bytes.
struct Piece<'a> {
    source: &'a Arc<Node>,
    len: usize,
    from: usize,
    to: usize,
    row_len: usize,
    row_stride: usize,
}

impl<'a> Piece<'a> {
    fn of(group: &'a Group) -> Option<Self> {
        let [FusedStep { node: source, kind: StepKind::Load(access), .. }] = &group.steps[..] else {
            return None;
        };
        let len = group.positions();
        let from_first = StridedView::new(&group.space, &Strided { offset: 0, ..access.first.clone() });
        let stored = StridedView::new(&group.space, &group.store);
        let (row_len, row_stride) = match (&stored.shape[..], &stored.map.strides[..]) {
            ([], []) | ([_], [1]) => (len, 0),
            ([_], &[stride @ (0..)]) => (1, stride as usize),
            (&[_, row_len], &[stride @ (0..), 1]) => (row_len, stride as usize),
            _ => return None,
        };
        let size = source.ty.size();
        (access.views.is_empty() && from_first.is_identity(len) && fits(source)).then_some(Self {
            source,
            len: len * size,
            from: access.first.offset as usize * size,
            to: group.store.offset as usize * size,
            row_len: row_len * size,
            row_stride: row_stride * size,
        })
    }

    fn numbers(&self) -> [usize; 4] {
        [self.from, self.to, self.row_len, self.row_stride]
    }
}

fn fits(node: &Node) -> bool {
    ((node.len * node.ty.size()) as u64) < NARROW_INDICES
}

/// Does those of the `groups` that it can, and gives the rest. They write `node`'s `output`.
pub fn copy_in_batches<'a>(
    groups: &'a [Group],
    node: &Node,
    output: &Slice<u8>,
) -> Result<SmallVec<[&'a Group; 2]>> {
    // Groups that overlap must keep their order.
    let is_worthwhile =
        groups.len() >= FEWEST_PIECES && groups.iter().map(Group::positions).sum::<usize>() == node.len;
    let most = batch_len(&node.device, 1);
    if !is_worthwhile || !fits(node) || most < FEWEST_PIECES {
        return Ok(groups.iter().collect());
    }
    let (mut pieces, mut rest) = (vec![], SmallVec::new());
    for group in groups {
        match Piece::of(group) {
            Some(piece) => pieces.push(piece),
            None => rest.push(group),
        }
    }
    pieces.chunks(1 << most.ilog2()).try_for_each(|batch| launch(batch, node.ty, output))?;
    Ok(rest)
}

fn launch(pieces: &[Piece], element: &'static Type, output: &Slice<u8>) -> Result<()> {
    let divides_all = |unit: &&'static Type| {
        let sizes = pieces
            .iter()
            .flat_map(|piece| piece.numbers().into_iter().chain([piece.source.len * element.size()]));
        sizes.chain([output.len()]).all(|bytes| bytes.is_multiple_of(unit.size()))
    };
    let unit =
        [const { &<[u32; 4]>::TYPE }, const { &u32::TYPE }].into_iter().find(divides_all).unwrap_or(element);
    // Empty pieces make the count a power of two, so that few kernels serve all counts.
    let count = pieces.len().next_power_of_two();
    let piece = |number: usize| &pieces[number.min(pieces.len() - 1)];
    let mut call = new_call();
    call.bind_bytes(output, unit, true)?;
    (0..count).try_for_each(|number| call.bind_bytes(piece(number).source.bytes()?, unit, false))?;
    let table = call.arguments.words.len();
    call.arguments.words.extend(
        (0..count).flat_map(|number| piece(number).numbers()).map(|bytes| (bytes / unit.size()) as u32),
    );
    call.arguments.identity.push(std::ptr::from_ref(unit).addr());
    let lens = Vec::from_iter(
        (0..count).map(|number| pieces.get(number).map_or(0, |piece| piece.len / unit.size())),
    );
    let (batch, grid) = Batch::new(&mut call, &lens, RUN);
    call.wide = false;
    call.launch_generated(grid, CopyKernel { batch, unit, table })
}

struct CopyKernel {
    batch: Batch,
    unit: &'static Type,
    /// Where the pieces' [numbers](Piece::numbers) are among the arguments.
    table: usize,
}

impl Generator for CopyKernel {
    fn name(&self) -> &'static str {
        "array::concatenate"
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let output = stage.buffer(0, self.unit);
        self.batch.for_each_element(stage, &mut |stage, piece, index| {
            let source = stage.buffer(1 + piece, self.unit);
            let b = stage.b();
            let [from, to, row_len, row_stride] =
                [0, 1, 2, 3].map(|word| b.param(b.kernel.index_ty, self.table + 4 * piece + word));
            let [row, column] = [BinOp::Div, BinOp::Rem].map(|op| b.binary(op, index, row_len));
            let (from, in_first_row, always) = (b.add(from, index), b.add(to, column), b.bool(true));
            let to = b.mul_add(row, row_stride, in_first_row);
            let item = stage.load(&source, from)?;
            stage.store(&output, to, always, &item)
        })
    }
}
