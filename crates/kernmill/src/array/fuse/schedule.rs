//! Which nodes are stored, and which are computed within the kernels that use them.
//!
//! The graph is sorted topologically, and its nodes are then decided consumers first, so that all of a node's
//! uses are known by its turn. A node that is stored opens a group, whose inputs become uses of earlier
//! nodes. A node that is fused becomes a step in the group of each use. Views are never steps: a use composes
//! them into its access.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::group::{AccessPath, FusedStep, Group, SlotSource, StepKind};
use super::storing::{ends_epilogue, is_much_repeated, transposes_rows};
use crate::array::graph::node::{Node, NodeOp, Pending};
use crate::array::graph::strided::Strided;

/// A kernel's steps, buffers and words of arguments are capped, since its compile time grows with them.
const MOST_STEPS: usize = 64;
const MOST_BUFFERS: usize = 32;
const MOST_WORDS: usize = 640;
const MOST_REDUCTIONS: usize = 4;
const MOST_VIEWS: usize = 2;
/// A node with several uses is computed for each, if that comes to no more operations than this.
const MOST_REPEATED: usize = 8;
/// Fewer nodes than this are found without a hash table.
const FEW: usize = 8;

pub struct Task {
    pub node: Arc<Node>,
    pub kind: TaskKind,
}

pub enum TaskKind {
    /// The node has this one's elements, in the same order.
    Alias(Arc<Node>),
    Kernels(Vec<Group>),
    /// The node is an output of one. If the primitive can apply an epilogue and only one kernel loads the
    /// node, it is deferred to that kernel's task.
    Primitive {
        is_deferred: bool,
    },
}

impl Task {
    /// Whether it has work to do when its turn comes.
    pub fn is_due(&self) -> bool {
        self.node.value.get().is_none() && !matches!(self.kind, TaskKind::Primitive { is_deferred: true })
    }
}

pub struct ScheduledNode {
    pub node: Arc<Node>,
    /// `None` if it has its value.
    pub pending: Option<Pending>,
    /// Their numbers in the schedule.
    pub inputs: SmallVec<[usize; 3]>,
    /// How many times it is among other nodes' inputs.
    pub consumers: usize,
    /// What computing it again would cost: the operations in it, and in all that would be fused
    /// with it.
    pub weight: usize,
    stored: bool,
    uses: SmallVec<[NodeUse; 1]>,
}

struct NodeUse {
    group: usize,
    slot: u16,
    access: AccessPath,
}

#[derive(Default)]
struct Schedule {
    /// Each after its inputs.
    entries: Vec<ScheduledNode>,
    numbers: FxHashMap<*const Node, usize>,
    groups: Vec<Group>,
}

/// The tasks that evaluate `roots`, in the order in which to run them.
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
    let mut groups = schedule.groups;
    tasks.into_iter().rev().map(move |(node, work, first)| match work {
        TaskKind::Kernels(_) if first == 0 => {
            Task { node, kind: TaskKind::Kernels(std::mem::take(&mut groups)) }
        }
        TaskKind::Kernels(_) => Task { node, kind: TaskKind::Kernels(groups.split_off(first)) },
        kind => Task { node, kind },
    })
}

impl Schedule {
    fn find(&self, node: &Arc<Node>) -> Option<usize> {
        let early = self.entries.iter().take(FEW).position(|entry| Arc::ptr_eq(&entry.node, node));
        early.or_else(|| self.numbers.get(&Arc::as_ptr(node)).copied())
    }

    /// Adds `root` and its ancestors, each after its inputs, and gives its number. A deep graph would
    /// overflow the stack, so this does not recurse.
    fn visit(&mut self, root: &Arc<Node>) -> usize {
        let open = |node: &Arc<Node>| ScheduledNode {
            node: node.clone(),
            pending: node.pending(),
            inputs: SmallVec::new(),
            consumers: 0,
            weight: 0,
            stored: false,
            uses: SmallVec::new(),
        };
        if let Some(number) = self.find(root) {
            return number;
        }
        let mut path = SmallVec::<[_; 4]>::from_iter([open(root)]);
        while let Some(entry) = path.last_mut() {
            if let Some(input) = entry.next_input() {
                match self.find(input) {
                    Some(number) => entry.inputs.push(number),
                    None => {
                        let input = open(input);
                        path.push(input);
                    }
                }
                continue;
            }
            if let Some(pending) = &entry.pending {
                entry.node.recount_depth(pending);
            }
            entry.inputs.iter().for_each(|&input| self.entries[input].consumers += 1);
            let below = entry.inputs.iter().map(|&input| self.entries[input].weight).sum::<usize>();
            entry.weight = match entry.node.op {
                _ if entry.pending.is_none() => 0,
                NodeOp::View(_) => self.entries[entry.inputs[0]].weight,
                NodeOp::Map(..) | NodeOp::Fetch if !entry.inputs.is_empty() => (1 + below).min(MOST_REPEATED),
                NodeOp::Generate(_) if !entry.inputs.is_empty() => MOST_REPEATED,
                _ => 0,
            };
            if self.entries.len() >= FEW {
                self.numbers.insert(Arc::as_ptr(&entry.node), self.entries.len());
            }
            self.entries.extend(path.pop());
        }
        self.entries.len() - 1
    }

    /// The slot of `group` that holds a node as seen through `access`. It notes a new use if there is none
    /// yet.
    fn want(&mut self, group: usize, mut number: usize, mut access: AccessPath) -> u16 {
        let own = &mut self.groups[group];
        while let ScheduledNode { node, pending: Some(_), inputs, .. } = &self.entries[number]
            && let NodeOp::View(view) = &node.op
            && access.views.len() < MOST_VIEWS
        {
            access.push(&own.space, view);
            number = inputs[0];
        }
        let entry = &mut self.entries[number];
        if entry.is_constant() {
            access = AccessPath::default();
        }
        let earlier =
            || own.slots.iter().filter(|slot| slot.node == number).map(|slot| &entry.uses[slot.use_number]);
        if let Some(known) = earlier().find(|known| known.access == access) {
            return known.slot;
        }
        let slot = own.slots.len() as u16;
        let is_new = earlier().next().is_none();
        own.buffers += usize::from(entry.may_be_bound() && is_new);
        own.words += access.words() + 4;
        own.slots.push(SlotSource { node: number, use_number: entry.uses.len() });
        entry.uses.push(NodeUse { group, slot, access });
        slot
    }

    /// Gives each use of a node its step. It returns the task that stores the node, if any use loads it.
    fn decide(&mut self, number: usize) -> Option<TaskKind> {
        let fuses = self.fuses(number);
        let uses = std::mem::take(&mut self.entries[number].uses);
        let mut stored = self.entries[number].stored;
        for (k, NodeUse { group, slot, access }) in uses.iter().enumerate() {
            let is_last_in_group =
                self.groups[*group].slots.iter().all(|slot| slot.node != number || slot.use_number <= k);
            let frees_buffer = is_last_in_group && self.entries[number].may_be_bound();
            if fuses && self.expand(number, *group, *slot, access) {
                // `want` had reserved these for a load.
                self.groups[*group].buffers -= usize::from(frees_buffer);
                self.groups[*group].words -= access.words();
                self.entries[number].node.was_fused.store(true, Relaxed);
            } else {
                let node = self.entries[number].node.clone();
                self.groups[*group].steps.push(FusedStep {
                    slot: *slot,
                    node,
                    kind: StepKind::Load(access.clone()),
                });
                stored = true;
            }
        }
        let entry = &mut self.entries[number];
        // Only a kernel that writes a whole array of its size can become an epilogue. Any other would keep its inputs alive for nothing.
        let is_loaded_once = matches!(&uses[..], [only] if self.groups[only.group].root_len == entry.node.len)
            && !entry.stored
            && !entry.node.was_fused.load(Relaxed);
        Some(match entry.pending.take().filter(|_| stored)? {
            Pending::Inputs(inputs) => self.store(number, &inputs),
            Pending::Primitive(call) => {
                entry.inputs.clone().into_iter().for_each(|input| self.entries[input].stored = true);
                TaskKind::Primitive { is_deferred: is_loaded_once && call.primitive.has_epilogue() }
            }
        })
    }

    /// Whether a node should be computed within the kernels that use it.
    fn fuses(&self, number: usize) -> bool {
        let entry @ ScheduledNode { node, inputs, weight, uses, .. } = &self.entries[number];
        if entry.pending.is_none() || !entry.may_be_bound() {
            return entry.pending.is_some();
        }
        let most_buffers = node.device.limits().buffers().min(MOST_BUFFERS);
        let is_bound = |k: &usize| {
            self.entries[inputs[*k]].may_be_bound() || *k == 0 && matches!(node.op, NodeOp::Fetch)
        };
        let bound = (0..inputs.len()).filter(is_bound).count();
        let has_room = |NodeUse { group, .. }: &NodeUse| {
            let own = &self.groups[*group];
            // A node that a second evaluation needs may be needed by many more, as a loop's state is. So it
            // is stored.
            let is_needed_again =
                node.was_fused.load(Relaxed) && !own.root_was_fused && *weight > 0 && node.is_worth_storing();
            own.slots.len() < MOST_STEPS
                && own.words < MOST_WORDS
                && own.buffers + bound <= most_buffers + 1
                && !is_needed_again
        };
        let suits = match &node.op {
            NodeOp::Map(..) | NodeOp::Generate(_) | NodeOp::Fetch => {
                let is_cheap =
                    || uses.len() * weight <= MOST_REPEATED && !ends_epilogue(&self.entries, number);
                let is_repeated = |NodeUse { group, access, .. }: &NodeUse| {
                    is_much_repeated(&self.entries, number, &self.groups[*group], access)
                };
                (uses.len() == 1 || is_cheap()) && !uses.iter().any(is_repeated)
            }
            NodeOp::Reduce(reduce) => {
                let takes_another = |group: &Group| {
                    group.reduction_count < MOST_REDUCTIONS
                        && group.split.is_none()
                        && !transposes_rows(&self.entries, number, reduce, group)
                };
                matches!(&uses[..], [only] if takes_another(&self.groups[only.group]))
                    && reduce.split.is_none()
                    && !node.was_fused.load(Relaxed)
            }
            _ => false,
        };
        suits && !entry.stored && uses.iter().all(has_room)
    }

    /// Makes a node a step of a group, and returns whether it fits there. Only a reduction can fail to.
    fn expand(&mut self, number: usize, group: usize, slot: u16, access: &AccessPath) -> bool {
        let mut node = self.entries[number].node.clone();
        let inputs = self.entries[number].inputs.clone();
        let kind = match &node.op {
            NodeOp::Reduce(reduce) => match self.groups[group].insert_reduction(reduce, access) {
                Some(access) => StepKind::Reduce(self.want(group, inputs[0], access)),
                None => return false,
            },
            NodeOp::Fetch => {
                self.entries[inputs[0]].stored = true;
                self.groups[group].buffers += 1;
                node = self.entries[inputs[0]].node.clone();
                StepKind::Fetch(self.want(group, inputs[1], access.clone()))
            }
            NodeOp::Map(function, _) => {
                self.groups[group].words += function.captured.len();
                StepKind::Map(inputs.iter().map(|&input| self.want(group, input, access.clone())).collect())
            }
            _ => {
                self.groups[group].words += access.words() + 8;
                let key = inputs.iter().map(|&input| self.want(group, input, access.clone())).collect();
                StepKind::Generate(access.clone(), key)
            }
        };
        self.groups[group].steps.push(FusedStep { slot, node, kind });
        true
    }

    fn open_group(&mut self, space: &[usize], store: Strided, root: &Node) -> usize {
        self.groups.push(Group {
            space: space.into(),
            store,
            buffers: 1,
            root_was_fused: root.was_fused.load(Relaxed),
            root_len: root.len,
            ..Group::default()
        });
        self.groups.len() - 1
    }

    /// Opens the groups that write a node. [`tasks`] puts them in its task once they have all their steps.
    fn store(&mut self, number: usize, nodes: &[Arc<Node>]) -> TaskKind {
        let node = self.entries[number].node.clone();
        let inputs = self.entries[number].inputs.clone();
        let dense = Strided::dense(&node.shape);
        match &node.op {
            _ if node.len == 0 || node.ty.size() == 0 => {}
            NodeOp::View(view) if view.is_identity(nodes[0].len) => {
                self.entries[inputs[0]].stored = true;
                return TaskKind::Alias(nodes[0].clone());
            }
            NodeOp::View(view) => {
                let group = self.open_group(&node.shape, dense.clone(), &node);
                let mut access = AccessPath::from(dense);
                access.push(&node.shape, view);
                self.want(group, inputs[0], access);
            }
            NodeOp::Assemble(places) => {
                for ((piece, input), place) in
                    nodes.iter().zip(inputs).zip(places).filter(|((piece, _), _)| piece.len > 0)
                {
                    let group = self.open_group(&piece.shape, place.clone(), &node);
                    self.want(group, input, Strided::dense(&piece.shape).into());
                }
            }
            op => {
                let group = self.open_group(&node.shape, dense.clone(), &node);
                self.groups[group].slots.push(SlotSource { node: number, use_number: 0 });
                if let NodeOp::Reduce(reduce) = op {
                    self.groups[group].split = reduce.split;
                }
                let fits = self.expand(number, group, 0, &dense.into());
                debug_assert!(fits, "a reduction fits its own space");
            }
        }
        TaskKind::Kernels(vec![])
    }
}

impl ScheduledNode {
    /// The next of its inputs to visit. A primitive reads its inputs itself, so once they all have values
    /// there is nothing to decide about them.
    fn next_input(&self) -> Option<&Arc<Node>> {
        match self.pending.as_ref()? {
            Pending::Primitive(call) if call.inputs.iter().all(|input| input.value.get().is_some()) => None,
            pending => pending.inputs().get(self.inputs.len()),
        }
    }

    pub fn is_constant(&self) -> bool {
        self.pending.is_some() && self.inputs.is_empty() && matches!(self.node.op, NodeOp::Map(..))
    }

    /// Whether a kernel may have to read it from a buffer.
    fn may_be_bound(&self) -> bool {
        !(self.pending.is_some()
            && self.inputs.is_empty()
            && matches!(self.node.op, NodeOp::Map(..) | NodeOp::Generate(_)))
    }
}
