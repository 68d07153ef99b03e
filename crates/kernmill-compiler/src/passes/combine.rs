//! Joins loads or stores of neighbouring scalars into one access of up to 16 bytes.

use crate::ir::*;
use crate::sorting::sort;

/// `aligned` says that every buffer starts on a multiple of 16 bytes.
pub fn combine(kernel: &mut Kernel, aligned: bool) {
    let mut body = std::mem::take(&mut kernel.body);
    within(kernel, &mut body, aligned);
    kernel.body = body;
    super::dead_code::remove(kernel);
}

/// How far ahead to look for a neighbour.
const WINDOW: usize = 64;

fn within(kernel: &Kernel, body: &mut Body, aligned: bool) {
    let mut k = 0;
    while k < body.len() {
        body[k].bodies_mut().for_each(|inner| within(kernel, inner, aligned));
        let Some(mut group) =
            [4, 2].into_iter().find_map(|count| neighbours(kernel, &body[k..], count, aligned))
        else {
            k += 1;
            continue;
        };
        let values: Values =
            group.iter().filter_map(|&offset| single(&body[k + offset])).map(|(value, _)| value).collect();
        // A load goes where the first stood, and a store where the last did.
        let (joined, kept) = match &body[k + group[0]] {
            Stmt::Load(_, access) => (Stmt::Load(values, *access), 0),
            Stmt::Store(access, _) => {
                (Stmt::Store(*access, values), group.iter().copied().fold(0, usize::max))
            }
            _ => return,
        };
        sort(&mut group);
        body[k + kept] = joined;
        group.iter().rev().filter(|&&offset| offset != kept).for_each(|offset| drop(body.remove(k + offset)));
    }
}

fn single(stmt: &Stmt) -> Option<(Value, &Access)> {
    match stmt {
        Stmt::Load(values, access) | Stmt::Store(access, values) if values.len() == 1 => {
            Some((values[0], access))
        }
        _ => None,
    }
}

/// Where `count` accesses stand that can be joined, by their addresses. The first statement is any one of them.
fn neighbours(kernel: &Kernel, body: &[Stmt], count: u64, aligned: bool) -> Option<Vec<usize>> {
    let (value, first) = single(&body[0])?;
    let space = &kernel[first.memory].space;
    let address = Affine::of(kernel, first.at);
    let placed = *space == Space::Shared || (aligned && matches!(space, Space::Buffer { .. }));
    if !placed || !(4..=16).contains(&(count * u64::from(first.size))) || !address.steps_by(count) {
        return None;
    }
    let (mut group, lowest) = (vec![None; count as usize], address.constant - address.constant % count);
    group[(address.constant % count) as usize] = Some(0);
    for (offset, stmt) in body.iter().enumerate().take(WINDOW).skip(1) {
        if stmt.bodies().next().is_some()
            || stmt.is_collective()
            || matches!(stmt, Stmt::Atomic(..) | Stmt::Inline(_) | Stmt::Call(_))
        {
            return None;
        }
        if stmt.access().is_none_or(|access| access.memory != first.memory) {
            continue;
        }
        let same_kind = std::mem::discriminant(stmt) == std::mem::discriminant(&body[0]);
        let place = single(stmt).and_then(|(other, access)| {
            let at = Affine::of(kernel, access.at);
            let is_alike =
                (access.size, access.guard, kernel[other].ty) == (first.size, first.guard, kernel[value].ty);
            Some(at.constant.wrapping_sub(lowest))
                .filter(|&place| is_alike && at.terms == address.terms && place < count)
        });
        if let Some(place) = place.filter(|&place| same_kind && group[place as usize].is_none()) {
            group[place as usize] = Some(offset);
            if let Some(group) = group.iter().copied().collect::<Option<Vec<_>>>() {
                // A load moves up, and cannot pass the making of its address.
                let at = body[group[0]].access()?.at;
                let is_late = body[..group[0]].iter().any(|stmt| stmt.results().contains(&at));
                return (matches!(stmt, Stmt::Store(..)) || !is_late).then_some(group);
            }
        } else if !(same_kind && matches!(stmt, Stmt::Load(..))) {
            return None;
        }
    }
    None
}

/// An index as a constant plus multiples of values, which holds however it wraps.
#[derive(Default)]
struct Affine {
    terms: Vec<(Value, u64)>,
    constant: u64,
}

impl Affine {
    fn of(kernel: &Kernel, value: Value) -> Self {
        let mut sum = Self::default();
        sum.add(kernel, value, 1, 6);
        sort(&mut sum.terms);
        sum
    }

    fn add(&mut self, kernel: &Kernel, value: Value, factor: u64, depth: u32) {
        match kernel[value].op {
            Op::Const(bits) => self.constant = self.constant.wrapping_add(bits.wrapping_mul(factor)),
            // Neighbours differ by such a step, so it must not change how deep their terms go.
            Op::Binary(BinOp::Add, a, b) if kernel.constant(b).is_some() => {
                [a, b].into_iter().for_each(|part| self.add(kernel, part, factor, depth))
            }
            Op::Binary(BinOp::Add, a, b) if depth > 0 => {
                [a, b].into_iter().for_each(|part| self.add(kernel, part, factor, depth - 1))
            }
            Op::Binary(BinOp::Mul, a, b) if let Some(bits) = kernel.constant(b).filter(|_| depth > 0) => {
                self.add(kernel, a, factor.wrapping_mul(bits), depth - 1);
            }
            Op::Binary(BinOp::Shl, a, b) if let Some(bits) = kernel.constant(b).filter(|_| depth > 0) => {
                self.add(kernel, a, factor << (bits & 63), depth - 1);
            }
            _ => self.terms.push((value, factor)),
        }
    }

    fn steps_by(&self, count: u64) -> bool {
        self.terms.iter().all(|(_, factor)| factor.is_multiple_of(count))
    }
}
