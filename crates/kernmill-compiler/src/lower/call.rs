//! Calls of functions, methods and closures.

use std::rc::Rc;

use kernmill_lang::abi::description::{Callee, Describer, Description};
use kernmill_lang::abi::intrinsic::Intrinsic;
use kernmill_lang::abi::note::leading_references;
use kernmill_lang::abi::tree::{Closure, Node, Nodes, NoteId, Pattern};
use kernmill_lang::device_fn::{Operands, Pulls};
use rustc_hash::FxHashMap;

use super::control::Exit;
use super::storage::Shape;
use super::value::{Form, Place, Val};
use super::{Flow, Lower};
use crate::ir::Position;
use crate::sorting::sort;

/// A function may be inside itself by way of closures and generics, but not this often.
const MOST_REENTRIES: usize = 12;
const MOST_VALUES: usize = 4_000_000;

#[derive(Clone)]
pub struct Frame {
    pub description: Rc<Description>,
    /// By the mention that declared them.
    pub locals: FxHashMap<u32, Place>,
    pub captured: Vec<Place>,
    /// The function's own end, and then the enclosing loops and labelled blocks.
    pub exits: Vec<Exit>,
    /// The caller's line, which stands for every line of a `#[track_caller]` function.
    pub pinned: Option<&'static Position>,
    body: Node,
}

pub struct FunctionValue {
    pub callee: Callee,
    pub captured: Vec<Place>,
    pub pulls: Pulls,
    /// If there are any, it is a chain of these.
    pub steps: Vec<(Val, Operands)>,
}

impl FunctionValue {
    /// Whether it is no more than its callee.
    pub fn is_plain(&self) -> bool {
        self.captured.is_empty() && self.steps.is_empty() && self.pulls.arguments().is_empty()
    }

    pub fn is(self: &Rc<Self>, other: &Rc<Self>) -> bool {
        Rc::ptr_eq(self, other)
    }
}

pub struct ClosureCode {
    tree: &'static Closure,
    description: Rc<Description>,
    captured: Vec<Place>,
    pinned: Option<&'static Position>,
    /// The locals that the record's fields hold, or for a closure without `move` refer to.
    captures: Vec<u32>,
}

impl ClosureCode {
    /// What tells it from other closures, if it holds no values apart from its fields.
    pub fn key(&self) -> Option<String> {
        let pinned = self.pinned.map(std::ptr::from_ref);
        self.captured.is_empty().then(|| format!("{:p} {:p} {pinned:?}", self.tree, self.description))
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.tree, other.tree) && Rc::ptr_eq(&self.description, &other.description)
    }
}

impl Lower<'_> {
    pub(super) fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    pub(super) fn frame_mut(&mut self) -> &mut Frame {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    fn describe(&mut self, function: Describer) -> Rc<Description> {
        self.descriptions.entry(function as usize).or_insert_with(|| Rc::new(function())).clone()
    }

    pub(super) fn call(&mut self, callee: Callee, arguments: Vec<Val>, captured: &[Place]) -> Flow<Val> {
        match callee {
            Callee::Function(function) => {
                let frame = self.frame_of(function, captured)?;
                self.call_function(function, frame, arguments)
            }
            Callee::Intrinsic(intrinsic, ty) => {
                let mut arguments = arguments.into_iter();
                let first = arguments.next().map(Place::Fixed);
                self.intrinsic(intrinsic, ty, first, arguments.as_slice())
            }
        }
    }

    pub(super) fn method(&mut self, receiver: Node, arguments: Nodes, note: NoteId) -> Flow<Val> {
        let (mut receiver, callee) = (self.place(receiver)?, self.callee(note)?);
        match callee {
            Callee::Function(function) => {
                let first = match self.describe(function).receiver {
                    Some(ty) => self.adjust(receiver, ty)?,
                    None => self.read(&receiver)?,
                };
                let arguments = [vec![first], self.values(arguments)?].concat();
                self.call(callee, arguments, &[])
            }
            Callee::Intrinsic(intrinsic, ty) => {
                // A number is read before the arguments are evaluated, since they may change it.
                if !matches!(intrinsic, Intrinsic::Operator(operator) if operator.assigns())
                    && let Place::Stored(stored) = self.referent(receiver.clone())?
                    && matches!(
                        stored.shape(),
                        Shape::Var(..) | Shape::Cell(super::storage::Cell { atomic: false, .. })
                    )
                {
                    receiver = Place::Fixed(self.load(&stored)?);
                }
                let arguments = self.values(arguments)?;
                self.intrinsic(intrinsic, ty, Some(receiver), &arguments)
            }
        }
    }

    /// Adds or removes references, as rustc did, to make a `self` of the type `ty`.
    fn adjust(&mut self, receiver: Place, ty: &str) -> Flow<Val> {
        let mut chain = self.chain(receiver)?;
        let mutable = ty.starts_with("&mut") || ty.starts_with("&'_ mut");
        match (chain.len() - 1).checked_sub(leading_references(ty)) {
            Some(extra) => self.read(&chain[extra]),
            None if mutable && matches!(chain[0], Place::Fixed(Val::Ref(_))) => self.refuse(
                "a method that changes a reference cannot be called here in a kernel: pass it `&mut` of a \
                 `let mut`",
            ),
            None => self.borrow(chain.swap_remove(0), mutable),
        }
    }

    pub(super) fn inline(
        &mut self,
        function: Describer,
        arguments: Vec<Val>,
        captured: &[Place],
    ) -> Flow<Val> {
        let frame = self.frame_of(function, captured)?;
        let parameters = frame.description.function.parameters;
        self.enter(frame, parameters, arguments)
    }

    pub(super) fn frame_of(&mut self, function: Describer, captured: &[Place]) -> Flow<Frame> {
        let description = self.describe(function);
        let tree = description.function;
        if let Some(reason) = &description.refusal {
            return self.refuse(reason.clone());
        }
        // A trait for every type is found on the wrapper around the receiver, and so before the host's choice.
        if description.receiver.is_some_and(|ty| ty.contains("::probe::InKernel<")) {
            return self.refuse(format!(
                "a trait for every type has a method `{0}`, as std does: write `Trait::{0}(x)`, or rename it",
                tree.name
            ));
        }
        let pinned = (tree.track_caller || self.trusted || self.pins).then_some(self.b.position);
        Ok(Frame {
            description,
            locals: FxHashMap::default(),
            captured: captured.to_vec(),
            exits: vec![],
            pinned,
            body: &tree.body,
        })
    }

    pub(super) fn enter(
        &mut self,
        frame: Frame,
        parameters: &'static [Pattern],
        arguments: Vec<Val>,
    ) -> Flow<Val> {
        let (body, name) = (frame.body, frame.description.function.name);
        if self.frames.iter().filter(|outer| std::ptr::eq(outer.body, body)).count() >= MOST_REENTRIES {
            return self.refuse(format!(
                "`{name}` calls itself, and recursion cannot be used in a kernel: write a loop"
            ));
        }
        if self.b.kernel.values.len() > MOST_VALUES {
            return self.refuse("this kernel is too large once its calls are inlined");
        }
        self.frames.push(frame);
        let result = self.exitable(|lower, exit| {
            lower.frame_mut().exits.push(exit.clone());
            parameters
                .iter()
                .zip(arguments)
                .try_for_each(|(pattern, value)| lower.bind(pattern, Place::Fixed(value)))?;
            lower.value(body)
        });
        self.frames.pop();
        result
    }

    pub(super) fn closure(&mut self, tree: &'static Closure) -> Flow<Val> {
        let Frame { description, captured, pinned, locals, .. } = self.frame();
        let mut captures = description.function.locals[tree.mentions.clone()].to_vec();
        captures.retain(|key| (*key as usize) < tree.mentions.start && locals.contains_key(key));
        sort(&mut captures);
        captures.dedup();
        let is_rebound =
            |key| tree.rebinds.iter().any(|&mention| description.function.locals[mention] == key);
        let places: Vec<_> = captures.iter().map(|key| (locals[key].clone(), is_rebound(*key))).collect();
        let code = ClosureCode {
            tree,
            description: description.clone(),
            captured: captured.clone(),
            pinned: *pinned,
            captures,
        };
        let fields = places.into_iter().map(|(place, is_rebound)| match self.follow(&place)? {
            _ if tree.moves => self.read(&place),
            // It borrows what the reference leads to, which leaves the variable free to change.
            Some(target) if !is_rebound => Ok(Val::reference(Place::Fixed(Val::reference(target)))),
            _ => Ok(Val::reference(self.lend(tree, place))),
        });
        Ok(Val::Record(Form::Closure(Rc::new(code)), fields.collect::<Flow<_>>()?))
    }

    pub(super) fn invoke(&mut self, callee: Place, arguments: Vec<Val>) -> Flow<Val> {
        let callee = self.referent(callee)?;
        let (code, fields) = match self.fields(&callee)? {
            Some((Form::Function(function), _)) if !function.steps.is_empty() => {
                let outer = std::mem::replace(&mut self.is_array_step, true);
                let mut values = arguments;
                let outcome = function.steps.iter().try_for_each(|(step, operands)| {
                    let operands =
                        operands.iter().map_while(|&k| values.get(usize::from(k)).cloned()).collect();
                    self.invoke(Place::Fixed(step.clone()), operands).map(|value| values.push(value))
                });
                self.is_array_step = outer;
                return outcome.map(|()| values.pop().unwrap_or(Val::Unset));
            }
            Some((Form::Function(function), _)) => {
                return self.pull_back(&function, function.pulls.arguments(), arguments);
            }
            Some((Form::Closure(code), fields)) => (code, fields),
            _ => {
                return self
                    .refuse("a function pointer cannot be called from a kernel: pass the function by name");
            }
        };
        let mut locals = FxHashMap::default();
        for (&key, field) in code.captures.iter().zip(fields) {
            // An `FnOnce` may change what it owns even if it is not itself `mut`.
            let place = if code.tree.moves {
                Place::Stored(self.writable(field)?)
            } else {
                self.follow(&field)?.unwrap_or(field)
            };
            locals.insert(key, place);
        }
        let ClosureCode { tree, description, captured, pinned, .. } = &*code;
        let frame = Frame {
            description: description.clone(),
            locals,
            captured: captured.clone(),
            exits: vec![],
            pinned: *pinned,
            body: &tree.body,
        };
        self.enter(frame, tree.parameters, arguments)
    }
}
