//! Which nodes are stored, and which are computed within the kernels that use them.
//!
//! Nodes are taken consumers first, so that all of a node's uses are known when it is decided. Views are
//! never steps: a use looks through them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::group::{Access, Group, Slots, Step};
use crate::array::node::{Custom, Inputs, Node, Op, Pending};
use crate::array::strided::Strided;

/// A kernel's steps, buffers and words of arguments are capped, since its compile time grows with them.
const MOST_STEPS: usize = 64;
const MOST_BUFFERS: usize = 32;
const MOST_WORDS: usize = 640;
const MOST_REDUCTIONS: usize = 4;
const MOST_STAGES: usize = 2;
/// A node with several uses is computed for each, if that comes to no more operations than this.
const MOST_REPEATED: usize = 8;
/// Fewer nodes than this are found without a hash table.
const FEW: usize = 8;

pub struct Task {
    pub node: Arc<Node>,
    pub work: Work,
}

pub enum Work {
    /// It has the same elements in the same order.
    Alias(Arc<Node>),
    Kernels(Vec<Group>),
    Custom(Custom, Inputs),
    /// A matrix product. If one kernel alone loads it, it is left for that to compute.
    Product {
        is_left: bool,
    },
}

struct Entry {
    node: Arc<Node>,
    /// `None` if it has its value.
    pending: Option<Pending>,
    inputs: SmallVec<[usize; 3]>,
    /// The operations in it and in all that would be fused with it.
    weight: usize,
    stored: bool,
    uses: SmallVec<[Use; 1]>,
}

struct Use {
    group: usize,
    slot: u16,
    access: Access,
}

#[derive(Default)]
struct Schedule {
    /// Each after its inputs.
    entries: Vec<Entry>,
    numbers: FxHashMap<*const Node, usize>,
    /// Each with whether its root has been computed before.
    groups: Vec<(Group, bool)>,
}

/// In the order in which to run them.
pub fn tasks(roots: &[&Arc<Node>]) -> impl Iterator<Item = Task> + use<> {
    let mut schedule =
        Schedule { entries: Vec::with_capacity(3), groups: Vec::with_capacity(1), ..Schedule::default() };
    for root in roots {
        let number = schedule.visit(root);
        schedule.entries[number].stored = true;
    }
    let mut tasks = SmallVec::<[_; 2]>::new();
    for number in (0..schedule.entries.len()).rev() {
        let first = schedule.groups.len();
        if let Some(work) = schedule.decide(number) {
            tasks.push((schedule.entries[number].node.clone(), work, first));
        }
    }
    let mut groups: Vec<_> = schedule.groups.into_iter().map(|(group, _)| group).collect();
    tasks.into_iter().rev().map(move |(node, work, first)| match work {
        Work::Kernels(_) if first == 0 => Task { node, work: Work::Kernels(std::mem::take(&mut groups)) },
        Work::Kernels(_) => Task { node, work: Work::Kernels(groups.split_off(first)) },
        work => Task { node, work },
    })
}

impl Schedule {
    fn find(&self, node: &Arc<Node>) -> Option<usize> {
        let early = self.entries.iter().take(FEW).position(|entry| Arc::ptr_eq(&entry.node, node));
        early.or_else(|| self.numbers.get(&Arc::as_ptr(node)).copied())
    }

    fn visit(&mut self, root: &Arc<Node>) -> usize {
        let open = |node: &Arc<Node>| {
            let (inputs, uses) = Default::default();
            Entry { node: node.clone(), pending: node.pending(), inputs, weight: 0, stored: false, uses }
        };
        if let Some(number) = self.find(root) {
            return number;
        }
        let mut path = SmallVec::<[_; 4]>::from_iter([open(root)]);
        while let Some(entry) = path.last_mut() {
            if let Some(input) =
                entry.pending.as_ref().and_then(|pending| pending.inputs.get(entry.inputs.len()))
            {
                match self.find(input) {
                    Some(number) => entry.inputs.push(number),
                    None => {
                        let input = open(input);
                        path.push(input);
                    }
                }
                continue;
            }
            entry.pending.as_ref().map(|pending| entry.node.measure(pending));
            let below = entry.inputs.iter().map(|&input| self.entries[input].weight).sum::<usize>();
            entry.weight = match entry.node.op {
                _ if entry.pending.is_none() => 0,
                Op::View(_) => below,
                Op::Map(..) | Op::Fetch if !entry.inputs.is_empty() => (1 + below).min(MOST_REPEATED),
                Op::Generate(_) if !entry.inputs.is_empty() => MOST_REPEATED,
                _ => 0,
            };
            if self.entries.len() >= FEW {
                self.numbers.insert(Arc::as_ptr(&entry.node), self.entries.len());
            }
            self.entries.extend(path.pop());
        }
        self.entries.len() - 1
    }

    /// The slot that holds an entry as seen through `access`.
    fn want(&mut self, group: usize, mut number: usize, mut access: Access) -> u16 {
        let own = &mut self.groups[group].0;
        while let Entry { node, pending: Some(_), inputs, .. } = &self.entries[number]
            && let Op::View(view) = &node.op
            && access.stages.len() < MOST_STAGES
        {
            access.push(&own.space, view);
            number = inputs[0];
        }
        let entry = &mut self.entries[number];
        if entry.is_constant() {
            access = Access::default();
        }
        let earlier =
            || own.slots.iter().filter(|&&(wanted, _)| wanted == number).map(|&(_, k)| &entry.uses[k]);
        if let Some(known) = earlier().find(|known| known.access == access) {
            return known.slot;
        }
        let (slot, is_new) = (own.slots.len() as u16, earlier().next().is_none());
        own.buffers += usize::from(entry.may_be_bound() && is_new);
        own.words += access.words() + 4;
        own.slots.push((number, entry.uses.len()));
        entry.uses.push(Use { group, slot, access });
        slot
    }

    /// Gives each use of an entry its step, and returns the work that stores it, if it is stored.
    fn decide(&mut self, number: usize) -> Option<Work> {
        let (fuses, uses) = (self.fuses(number), std::mem::take(&mut self.entries[number].uses));
        let mut stored = self.entries[number].stored;
        for (k, Use { group, slot, access }) in uses.iter().enumerate() {
            let (last, entry) = (
                self.groups[*group].0.slots.iter().all(|&(wanted, other)| wanted != number || other <= k),
                &self.entries[number],
            );
            let bound = usize::from(last && entry.may_be_bound());
            if fuses && self.expand(number, *group, *slot, access) {
                let own = &mut self.groups[*group].0;
                (own.buffers, own.words) = (own.buffers - bound, own.words - access.words());
                self.entries[number].node.recurs.store(true, Relaxed);
            } else {
                self.groups[*group].0.steps.push((
                    *slot,
                    self.entries[number].node.clone(),
                    Step::Load(access.clone()),
                ));
                stored = true;
            }
        }
        let entry = &mut self.entries[number];
        let is_left = uses.len() == 1 && !entry.stored && !entry.node.recurs.load(Relaxed);
        let pending = entry.pending.take().filter(|_| stored)?;
        if let Op::Product(_) = entry.node.op {
            entry.inputs.clone().into_iter().for_each(|input| self.entries[input].stored = true);
            return Some(Work::Product { is_left });
        }
        Some(self.store(number, pending))
    }

    fn fuses(&self, number: usize) -> bool {
        let entry @ Entry { node, inputs, weight, uses, .. } = &self.entries[number];
        if entry.pending.is_none() || !entry.may_be_bound() {
            return entry.pending.is_some();
        }
        let most_buffers = node.device.limits().buffers().min(MOST_BUFFERS);
        let is_bound =
            |k: &usize| self.entries[inputs[*k]].may_be_bound() || *k == 0 && matches!(node.op, Op::Fetch);
        let bound = (0..inputs.len()).filter(is_bound).count();
        let has_room = |Use { group, .. }: &Use| {
            let (own, root_recurs) = &self.groups[*group];
            // What a second evaluation needs again may be needed by many, as is a loop's state.
            let again = node.recurs.load(Relaxed) && !root_recurs && *weight > 0 && node.is_worth_storing();
            own.slots.len() < MOST_STEPS
                && own.words < MOST_WORDS
                && own.buffers + bound <= most_buffers + 1
                && !again
        };
        let suits = match &node.op {
            Op::Map(..) | Op::Generate(_) | Op::Fetch => {
                uses.len() == 1 || uses.len() * weight <= MOST_REPEATED
            }
            Op::Reduce(reduce) => {
                matches!(&uses[..], [only] if self.groups[only.group].0.reductions < MOST_REDUCTIONS && self.groups[only.group].0.parts.is_none())
                    && reduce.parts.is_none()
                    && !node.recurs.load(Relaxed)
            }
            _ => false,
        };
        suits && !entry.stored && uses.iter().all(has_room)
    }

    /// Computes an entry within a group. Only a reduction can fail to fit.
    fn expand(&mut self, number: usize, group: usize, slot: u16, access: &Access) -> bool {
        let (mut node, inputs) = (self.entries[number].node.clone(), self.entries[number].inputs.clone());
        let step = match &node.op {
            Op::Reduce(reduce) => match self.groups[group].0.admit(reduce, access) {
                Some(access) => Step::Reduce(self.want(group, inputs[0], access)),
                None => return false,
            },
            Op::Fetch => {
                self.entries[inputs[0]].stored = true;
                self.groups[group].0.buffers += 1;
                node = self.entries[inputs[0]].node.clone();
                Step::Fetch(self.want(group, inputs[1], access.clone()))
            }
            Op::Map(function, _) => {
                self.groups[group].0.words += function.captured.len();
                Step::Map(
                    inputs.iter().map(|&input| self.want(group, input, access.clone())).collect::<Slots>(),
                )
            }
            _ => {
                self.groups[group].0.words += access.words() + 8;
                let key = inputs.iter().map(|&input| self.want(group, input, access.clone())).collect();
                Step::Generate(access.clone(), key)
            }
        };
        self.groups[group].0.steps.push((slot, node, step));
        true
    }

    fn open_group(&mut self, space: &[usize], store: Strided, recurs: bool) -> usize {
        self.groups.push((Group { space: space.into(), store, buffers: 1, ..Group::default() }, recurs));
        self.groups.len() - 1
    }

    fn store(&mut self, number: usize, Pending { inputs: nodes, custom }: Pending) -> Work {
        let (node, inputs) = (self.entries[number].node.clone(), self.entries[number].inputs.clone());
        let (dense, recurs) = (Strided::dense(&node.shape), node.recurs.load(Relaxed));
        match (&node.op, custom) {
            (_, Some(custom)) => {
                inputs.iter().for_each(|&input| self.entries[input].stored = true);
                return Work::Custom(custom, nodes);
            }
            _ if node.len == 0 || node.ty.size() == 0 => {}
            (Op::View(view), _) if view.is_identity(nodes[0].len) => {
                self.entries[inputs[0]].stored = true;
                return Work::Alias(nodes[0].clone());
            }
            (Op::View(view), _) => {
                let (group, mut access) =
                    (self.open_group(&node.shape, dense.clone(), recurs), Access::from(dense));
                access.push(&node.shape, view);
                self.want(group, inputs[0], access);
            }
            (Op::Assemble(places), _) => {
                for ((piece, input), place) in
                    nodes.iter().zip(inputs).zip(places).filter(|((piece, _), _)| piece.len > 0)
                {
                    let group = self.open_group(&piece.shape, place.clone(), recurs);
                    self.want(group, input, Strided::dense(&piece.shape).into());
                }
            }
            (op, _) => {
                let group = self.open_group(&node.shape, dense.clone(), recurs);
                self.groups[group].0.slots.push((number, 0));
                if let Op::Reduce(reduce) = op
                    && let Some((axis, len)) = reduce.parts
                {
                    let part = Strided {
                        offset: 0,
                        strides: (0..=axis).map(|own| i64::from(own == axis)).collect(),
                    };
                    self.groups[group].0.parts = Some((part, len));
                }
                let fits = self.expand(number, group, 0, &dense.into());
                debug_assert!(fits, "a reduction fits its own space");
            }
        }
        Work::Kernels(vec![])
    }
}

impl Entry {
    fn is_constant(&self) -> bool {
        self.pending.is_some() && self.inputs.is_empty() && matches!(self.node.op, Op::Map(..))
    }

    /// Whether a kernel may have to read it from a buffer.
    fn may_be_bound(&self) -> bool {
        !(self.pending.is_some()
            && self.inputs.is_empty()
            && matches!(self.node.op, Op::Map(..) | Op::Generate(_)))
    }
}
