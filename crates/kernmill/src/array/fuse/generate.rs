//! A plan's IR.
//!
//! A thread computes each step for all of its *lanes* before the next, which puts neighbouring loads side by
//! side. A thread beyond the end repeats the last one's work and drops the result, so that no function ever
//! sees an element that is not in the array.

use kernmill_compiler::ir::{BinOp, Builder, Builtin, Value};
use kernmill_compiler::lang::types::Type;
use kernmill_compiler::lower::stage::{Generator, Item, Stage, Staged};
use kernmill_compiler::sorting::sort_by_key;

use super::plan::{Action, Number, Pattern, Plan, Same, Teams};

/// A thread's coordinate on each axis, which counts whole sets of lanes.
type Point = Vec<Value>;
/// For each slot, its item in each lane of each point.
type Items = Vec<Vec<Item>>;

impl Generator for Plan {
    fn name(&self) -> &'static str {
        if self.outer == self.axes.len() { "array::map" } else { "array::reduce" }
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let mut along_rows = vec![false; self.actions.len()];
        for (slot, _, action) in &self.actions {
            along_rows[usize::from(*slot)] = match action {
                Action::Load(_, pattern) | Action::Generate(_, pattern, _) => self.runs_along_rows(*pattern),
                Action::Reduce(..) => false,
                _ => action.operands().iter().any(|&operand| along_rows[usize::from(operand)]),
            };
        }
        let (row, member, live) = self.place(stage.b());
        let (lanes, items) = (self.lanes(self.outer), vec![vec![]; self.actions.len()]);
        let mut writer =
            Writer { plan: self, along_rows, lanes, row, member, live, kept: items.clone(), items };
        for (slot, ty, action) in &self.actions {
            writer.items[usize::from(*slot)] = match action {
                Action::Reduce(function, operand) => writer.reduce(stage, ty.0, *function, *operand)?,
                _ if writer.along_rows[usize::from(*slot)] => continue,
                _ => writer.step(stage, ty.0, action, &[writer.row.clone()], &writer.lanes, &|slot, k| {
                    writer.items[slot][k].clone()
                })?,
            };
        }
        writer.finish(stage)
    }
}

impl Action {
    fn operands(&self) -> &[u16] {
        match self {
            Self::Map(_, operands, _) | Self::Generate(.., operands) => operands,
            Self::Fetch(_, operand) | Self::Reduce(_, operand) => std::slice::from_ref(operand),
            Self::Load(..) => &[],
        }
    }
}

fn value(b: &mut Builder, number: Number) -> Value {
    match number {
        Number::Zero => b.index(0),
        Number::One => b.index(1),
        Number::Word(word) => b.param(b.kernel.index_ty, word.into()),
    }
}

/// The coordinates of a flat index, the last fastest. The first length is not needed.
fn unflatten(
    b: &mut Builder,
    mut index: Value,
    lens: impl DoubleEndedIterator<Item = Number> + ExactSizeIterator,
) -> Point {
    let mut point = vec![index; lens.len()];
    for (axis, len) in lens.enumerate().skip(1).rev() {
        let len = value(b, len);
        let rest = b.binary(BinOp::Div, index, len);
        let taken = b.binary(BinOp::Mul, rest, len);
        (point[axis], point[0], index) = (b.binary(BinOp::Sub, index, taken), rest, rest);
    }
    point
}

fn dot(b: &mut Builder, offset: Number, terms: impl Iterator<Item = (Value, Number)>) -> Value {
    terms.fold(value(b, offset), |sum, (coordinate, stride)| {
        let stride = value(b, stride);
        b.mul_add(coordinate, stride, sum)
    })
}

impl Plan {
    fn runs_along_rows(&self, pattern: usize) -> bool {
        self.patterns[pattern].strides[self.outer..].iter().any(|&stride| stride != Number::Zero)
    }

    /// Each lane's place along the first `axes` axes, the last fastest.
    fn lanes(&self, axes: usize) -> Vec<Vec<usize>> {
        self.axes[..axes].iter().fold(vec![vec![]], |lanes, &(_, count)| {
            lanes.iter().flat_map(|lane| (0..count).map(move |k| [&lane[..], &[k]].concat())).collect()
        })
    }

    fn count(&self, b: &mut Builder, axes: std::ops::Range<usize>) -> Value {
        self.axes[axes].iter().fold(b.index(1), |count, &(len, _)| {
            let len = value(b, len);
            b.binary(BinOp::Mul, count, len)
        })
    }

    /// The thread's point on the outer axes, its place in its team, and whether that point is in the array.
    fn place(&self, b: &mut Builder) -> (Point, Value, Value) {
        let (Teams { size, across, columns, .. }, lens) =
            (self.teams, self.axes[..self.outer].iter().map(|&(len, _)| len));
        let (index, zero, always) = (b.builtin(Builtin::Index), b.index(0), b.bool(true));
        if size <= 1 && self.outer > 1 {
            let [x, y, z] = [0, 1, 2].map(|axis| b.builtin(Builtin::Position(axis)));
            return ([unflatten(b, z, lens.take(self.outer - 2)), vec![y, x]].concat(), zero, always);
        }
        if size <= 1 {
            return (unflatten(b, index, lens), zero, always);
        }
        b.kernel.cooperates = Some(b.position);
        let [local, group] = [Builtin::Local, Builtin::Group(0)].map(|builtin| {
            let value = b.builtin(builtin);
            b.to_index(value)
        });
        if across == 1 {
            return (unflatten(b, group, lens), local, always);
        }
        let (slow, fast) = [BinOp::Div, BinOp::Rem]
            .map(|op| b.with(op, local, if columns { across } else { size } as u64))
            .into();
        let ((member, team), across, rows) = (
            if columns { (slow, fast) } else { (fast, slow) },
            b.index(across),
            self.count(b, 0..self.outer),
        );
        let (row, last) = (b.mul_add(group, across, team), b.with(BinOp::Sub, rows, 1));
        let (live, row) = (b.lt(row, rows), b.binary(BinOp::Min, row, last));
        (unflatten(b, row, lens), member, live)
    }

    /// A lane's flat index, and that as a multiple of four and the rest.
    fn index(&self, b: &mut Builder, pattern: &Pattern, point: &[Value], lane: &[usize]) -> [Value; 3] {
        let coordinate = |axis: usize| {
            let k = if pattern.quad == Some(axis) { 0 } else { lane[axis] };
            let first = b.with(
                BinOp::Mul,
                point[axis],
                if pattern.quad == Some(axis) { 1 } else { self.axes[axis].1 as u64 },
            );
            (b.with(BinOp::Add, first, k as u64), pattern.strides[axis])
        };
        let terms: Vec<_> = (0..point.len()).map(coordinate).collect();
        let mut index =
            if pattern.own { b.builtin(Builtin::Index) } else { dot(b, pattern.offset, terms.into_iter()) };
        if let Some(axis) = pattern.quad {
            let (quad, first) = (index, b.with(BinOp::Mul, index, 4));
            index = b.with(BinOp::Add, first, lane[axis] as u64);
            if pattern.stages.is_empty() {
                return [index, quad, b.index(lane[axis])];
            }
        }
        for (lens, strides, offset) in &pattern.stages {
            let point = unflatten(b, index, lens.iter().copied());
            index = dot(b, *offset, point.into_iter().zip(strides.iter().copied()));
        }
        [index, b.with(BinOp::Shr, index, 2), b.with(BinOp::And, index, 3)]
    }
}

struct Writer<'a> {
    plan: &'a Plan,
    /// The slots that differ along a row.
    along_rows: Vec<bool>,
    /// The lanes on the outer axes.
    lanes: Vec<Vec<usize>>,
    row: Point,
    member: Value,
    live: Value,
    /// The slots that do not differ along a row.
    items: Items,
    /// Those that do, if the row is resident.
    kept: Items,
}

/// Takes a slot's items over some turns, and whether each turn is within the row.
type Visit<'a> = &'a mut dyn FnMut(&mut Stage, &[Point], Vec<Item>, &[Value]) -> Staged<()>;

impl Writer<'_> {
    /// One step at each lane of each point. `operand` gives a slot's item at one of those.
    fn step(
        &self,
        stage: &mut Stage,
        ty: &Type,
        action: &Action,
        points: &[Point],
        lanes: &[Vec<usize>],
        operand: &dyn Fn(usize, usize) -> Item,
    ) -> Staged<Vec<Item>> {
        let place = |k: usize| (&points[k / lanes.len()], &lanes[k % lanes.len()]);
        let mut order: Vec<_> = (0..points.len() * lanes.len()).collect();
        if let Action::Load(_, pattern) = action
            && let Some(axis) = self.plan.patterns[*pattern].quad
        {
            sort_by_key(&mut order, |&k| (k / lanes.len(), place(k).1[axis + 1..].to_vec()));
        }
        let line = match action {
            Action::Map(.., Some(Same(line))) => Some(crate::runtime::caller::position(line)),
            _ => None,
        };
        let mut items = vec![None; order.len()];
        for k in order {
            let index = |stage: &mut Stage, pattern: usize| {
                self.plan.index(stage.b(), &self.plan.patterns[pattern], place(k).0, place(k).1)
            };
            items[k] = Some(match *action {
                Action::Load(buffer, pattern) => {
                    let (buffer, [index, ..]) = (stage.buffer(buffer, ty), index(stage, pattern));
                    stage.load(&buffer, index)?
                }
                Action::Fetch(buffer, slot) => {
                    let (buffer, index) = (stage.buffer(buffer, ty), stage.index(&operand(slot.into(), k))?);
                    stage.load(&buffer, index)?
                }
                Action::Generate(function, pattern, ref key) => {
                    let [_, quad, rest] = index(stage, pattern);
                    // There is one key, and taking it from one lane lets four neighbours share their work.
                    let key = key.iter().map(|&slot| operand(slot.into(), 0));
                    let place = [quad, rest].map(|part| stage.usize(part));
                    stage.call(function, key.chain(place), None)?
                }
                Action::Map(function, ..) | Action::Reduce(function, _) => stage.call(
                    function,
                    action.operands().iter().map(|&slot| operand(slot.into(), k)),
                    line,
                )?,
            });
        }
        Ok(items.into_iter().flatten().collect())
    }

    /// The items of `wanted` at these places along the row. `known` has what has been computed there.
    fn along(
        &self,
        stage: &mut Stage,
        wanted: u16,
        places: &[Value],
        known: &mut Items,
    ) -> Staged<(Vec<Point>, Vec<Item>)> {
        let (plan, lanes) = (self.plan, self.plan.lanes(self.plan.axes.len()));
        let run = plan.teams.run as u64;
        let point = |(place, neighbour): (Value, u64)| {
            let first = stage.b().with(BinOp::Mul, place, run);
            let place = stage.b().with(BinOp::Add, first, neighbour);
            [
                self.row.clone(),
                unflatten(stage.b(), place, plan.axes[plan.outer..].iter().map(|&(len, _)| len)),
            ]
            .concat()
        };
        let runs = places.iter().flat_map(|&place| (0..run).map(move |neighbour| (place, neighbour)));
        let points = Vec::from_iter(runs.map(point));
        let mut needed = vec![wanted];
        for (slot, _, action) in
            plan.actions.iter().rev().filter(|(slot, ..)| self.along_rows[usize::from(*slot)])
        {
            if needed.contains(slot) {
                needed.extend(action.operands());
            }
        }
        let item = |known: &Items, slot: usize, k: usize| match self.along_rows[slot] {
            true => known[slot][k].clone(),
            false => self.items[slot][k % self.lanes.len()].clone(),
        };
        for (slot, ty, action) in plan.actions.iter().filter(|(slot, ..)| needed.contains(slot)) {
            if self.along_rows[usize::from(*slot)] && known[usize::from(*slot)].is_empty() {
                known[usize::from(*slot)] =
                    self.step(stage, ty.0, action, &points, &lanes, &|slot, k| item(known, slot, k))?;
            }
        }
        let items = (0..points.len() * lanes.len()).map(|k| item(known, wanted.into(), k)).collect();
        Ok((points, items))
    }

    /// Visits the thread's share of its row, in order.
    fn sweep(&mut self, stage: &mut Stage, wanted: u16, visit: Visit) -> Staged<()> {
        let (plan, Teams { size, turns, resident, exact, .. }, b) = (self.plan, self.plan.teams, stage.b());
        let whole = plan.count(b, plan.outer..plan.axes.len());
        let mut len = b.with(BinOp::Div, whole, plan.teams.run as u64);
        let mut start = self.member;
        let always = b.bool(true);
        let spread = |b: &mut Builder, first, turns: usize| {
            Vec::from_iter((0..turns).map(|turn| b.with(BinOp::Add, first, (turn * size) as u64)))
        };
        if resident {
            let (mut places, last) = (spread(b, start, turns), b.with(BinOp::Sub, len, 1));
            let mut inside = vec![always; turns];
            for (place, inside) in places.iter_mut().zip(&mut inside).filter(|_| !exact) {
                (*inside, *place) = (b.lt(*place, len), b.binary(BinOp::Min, *place, last));
            }
            let mut kept = std::mem::take(&mut self.kept);
            let (points, items) = self.along(stage, wanted, &places, &mut kept)?;
            self.kept = kept;
            return visit(stage, &points, items, &inside);
        }
        if let Some((pattern, each)) = plan.parts {
            let ([part, ..], each) =
                (plan.index(b, &plan.patterns[pattern], &self.row, &self.lanes[0]), value(b, each));
            let skipped = b.binary(BinOp::Mul, part, each);
            let left = b.binary(BinOp::Sub, len, skipped);
            (start, len) = (b.add(start, skipped), b.binary(BinOp::Min, left, each));
        }
        let mut turn_by_turn = |stage: &mut Stage, count, start, turns: usize| {
            stage.repeat(count, &mut |stage, turn| {
                let stride = stage.b().index(turns * size);
                let first = stage.b().mul_add(turn, stride, start);
                let places = spread(stage.b(), first, turns);
                let (points, items) =
                    self.along(stage, wanted, &places, &mut vec![vec![]; plan.actions.len()])?;
                visit(stage, &points, items, &vec![always; turns])
            })
        };
        if turns > 1 {
            let whole = stage.b().with(BinOp::Div, len, (turns * size) as u64);
            turn_by_turn(stage, whole, start, turns)?;
            let b = stage.b();
            let done = b.with(BinOp::Mul, whole, (turns * size) as u64);
            (start, len) = (b.add(start, done), b.binary(BinOp::Sub, len, done));
        }
        let b = stage.b();
        let padded = b.with(BinOp::Add, len, size as u64 - 1);
        let own = b.binary(BinOp::Sub, padded, self.member);
        let count = b.with(BinOp::Div, own, size as u64);
        turn_by_turn(stage, count, start, 1)
    }

    /// Each lane's result, in every thread of its team.
    fn reduce(&mut self, stage: &mut Stage, ty: &Type, function: usize, operand: u16) -> Staged<Vec<Item>> {
        let (identity, lanes) = (stage.call(function + 1, [], None)?, self.lanes.len());
        let totals = (0..lanes).map(|_| stage.variable(&identity)).collect::<Staged<Vec<_>>>()?;
        self.sweep(stage, operand, &mut |stage, _, items, inside| {
            let each = items.len() / inside.len();
            for (lane, total) in totals.iter().enumerate() {
                let own = items.iter().enumerate().skip(lane).step_by(lanes);
                let own: Vec<_> =
                    own.map(|(k, item)| stage.select(inside[k / each], item, &identity)).collect();
                let (before, more) = (stage.get(total)?, pairwise(stage, function, &own)?);
                stage.call(function, [before, more], None).and_then(|after| stage.set(total, &after))?;
            }
            Ok(())
        })?;
        let totals = totals.iter().map(|total| stage.get(total)).collect::<Staged<Vec<_>>>()?;
        if self.plan.teams.size == 1 { Ok(totals) } else { self.pool(stage, ty, function, &totals) }
    }

    /// Combines the totals of a team's threads, through shared memory.
    fn pool(&self, stage: &mut Stage, ty: &Type, function: usize, totals: &[Item]) -> Staged<Vec<Item>> {
        let Teams { size, across, columns, radix, .. } = self.plan.teams;
        let (threads, step, b) = (size * across, if columns { across } else { 1 }, stage.b());
        let (local, always) = (b.builtin(Builtin::Local), b.bool(true));
        let (own, behind) = (b.to_index(local), b.with(BinOp::Mul, self.member, step as u64));
        let first = if across == 1 { b.index(0) } else { b.binary(BinOp::Sub, own, behind) };
        let shared = stage.shared(ty, threads * totals.len());
        let put = |stage: &mut Stage, totals: &[Item]| {
            totals.iter().enumerate().try_for_each(|(lane, total)| {
                let at = stage.b().with(BinOp::Add, own, (lane * threads) as u64);
                stage.store(&shared, at, always, total)
            })
        };
        let gather = |stage: &mut Stage, from, count: usize, apart: usize| {
            let lane = |lane: usize| {
                let load = |k: usize| {
                    let at = stage.b().with(BinOp::Add, from, (lane * threads + k * apart * step) as u64);
                    stage.load(&shared, at)
                };
                (0..count)
                    .map(load)
                    .collect::<Staged<Vec<_>>>()
                    .and_then(|items| pairwise(stage, function, &items))
            };
            (0..totals.len()).map(lane).collect::<Staged<Vec<_>>>()
        };
        put(stage, totals)?;
        stage.barrier();
        let mut left = size;
        while left > 8 {
            let count = (left / 4).min(radix);
            left /= count;
            let takes_part = stage.b().with(BinOp::Lt, self.member, left as u64);
            stage.when(takes_part, &mut |stage| {
                gather(stage, own, count, left).and_then(|totals| put(stage, &totals))
            })?;
            stage.barrier();
        }
        gather(stage, first, left, 1)
    }

    /// Stores slot 0.
    fn finish(&mut self, stage: &mut Stage) -> Staged<()> {
        let (plan, live) = (self.plan, self.live);
        let ty = plan.actions[plan.actions.len() - 1].1.0;
        let (output, whole_rows) = (stage.buffer(0, ty), plan.runs_along_rows(0));
        let lanes = plan.lanes(if whole_rows { plan.axes.len() } else { plan.outer });
        let store = &mut |stage: &mut Stage, points: &[Point], items: Vec<Item>, inside: &[Value]| {
            items.iter().enumerate().try_for_each(|(k, item)| {
                let (turn, b) = (k / lanes.len(), stage.b());
                let ([at, ..], guard) = (
                    plan.index(b, &plan.patterns[0], &points[turn], &lanes[k % lanes.len()]),
                    b.and(inside[turn], live),
                );
                stage.store(&output, at, guard, item)
            })
        };
        if whole_rows {
            return self.sweep(stage, 0, store);
        }
        let leads = stage.b().with(BinOp::Eq, self.member, 0);
        store(stage, std::slice::from_ref(&self.row), self.items[0].clone(), &[leads])
    }
}

/// A tree keeps the order, and loses less to rounding than a chain does.
fn pairwise(stage: &mut Stage, function: usize, items: &[Item]) -> Staged<Item> {
    if let [only] = items {
        return Ok(only.clone());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let halves = [pairwise(stage, function, left)?, pairwise(stage, function, right)?];
    stage.call(function, halves, None)
}
