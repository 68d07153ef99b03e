//! Calls of functions and methods.

use std::rc::Rc;

use kernmill_lang::abi::description::{Callee, Describer};
use kernmill_lang::abi::intrinsic::Intrinsic;
use rustc_hash::FxHashMap;

use super::{Enclosing, Frame};
use crate::hir::{Expr, Function, Pattern, Receiver, Usage};
use crate::lower::value::{Place, Rvalue};
use crate::lower::{Flow, Lower, functions, intrinsics};

/// A function may be inside itself by way of closures and generics, but not this often.
const MOST_REENTRIES: usize = 12;
const MOST_VALUES: usize = 4_000_000;

impl Lower<'_> {
    /// `captured` are the host's variables, if the callee is a `device_fn!` closure.
    pub(in crate::lower) fn call(
        &mut self,
        callee: Callee,
        arguments: Vec<Rvalue>,
        captured: &[Place],
    ) -> Flow<Rvalue> {
        match callee {
            Callee::Function(describer) => {
                let frame = self.frame_for(describer, captured)?;
                functions::call(self, frame, arguments)
            }
            Callee::Intrinsic(intrinsic, ty) => {
                let mut arguments = arguments.into_iter();
                let first = arguments.next().map(Place::Fixed);
                intrinsics::call(self, intrinsic, ty, first, arguments.as_slice())
            }
        }
    }

    pub(super) fn method_call(
        &mut self,
        callee: Callee,
        receiver: &Expr,
        arguments: &[Expr],
    ) -> Flow<Rvalue> {
        let writes = match callee {
            Callee::Function(describer) => {
                self.resolve(describer)?.receiver.is_some_and(|wanted| wanted.is_mutable)
            }
            Callee::Intrinsic(intrinsic, _) => intrinsic.changes_its_receiver(),
        };
        let mut receiver = self.place_for(receiver, Usage::writing_if(writes))?;
        match callee {
            Callee::Function(describer) => {
                let mut all = vec![match self.resolve(describer)?.receiver {
                    Some(wanted) => self.adjust(receiver, wanted)?,
                    None => self.places.read(&receiver)?,
                }];
                all.extend(self.values(arguments)?);
                self.call(callee, all, &[])
            }
            Callee::Intrinsic(intrinsic, ty) => {
                // A number is read before the arguments are evaluated, since they may change it.
                if !matches!(intrinsic, Intrinsic::Operator(operator) if operator.assigns())
                    && let number = self.places.referent(receiver.clone())?
                    && number.is_number()
                    && !number.is_atomic()
                {
                    receiver = Place::Fixed(self.places.read(&number)?);
                }
                let arguments = self.values(arguments)?;
                intrinsics::call(self, intrinsic, ty, Some(receiver), &arguments)
            }
        }
    }

    /// Adds or removes references, as rustc did, to make the `self` that is `wanted`.
    fn adjust(&mut self, receiver: Place, wanted: Receiver) -> Flow<Rvalue> {
        let mut steps = self.places.autoderef(receiver)?;
        match (steps.len() - 1).checked_sub(wanted.references) {
            Some(extra) => self.places.read(&steps[extra]),
            None if wanted.is_mutable && matches!(steps[0], Place::Fixed(Rvalue::Ref(_))) => self.refuse(
                "a method that changes a reference cannot be called here in a kernel: pass it `&mut` of a \
                 `let mut`",
            ),
            None => self.places.borrow(steps.swap_remove(0), wanted.is_mutable),
        }
    }

    fn resolve(&mut self, describer: Describer) -> Flow<Rc<Function>> {
        self.resolver.function(describer).or_else(|reason| self.refuse(reason))
    }

    pub(in crate::lower) fn frame_for(&mut self, describer: Describer, captured: &[Place]) -> Flow<Frame> {
        let function = self.resolve(describer)?;
        Ok(Frame {
            blamed: (function.track_caller || self.blames_caller).then_some(self.b().position),
            captured: captured.to_vec(),
            locals: FxHashMap::default(),
            enclosing: vec![],
            body: function.body.position,
            function,
        })
    }

    pub(in crate::lower) fn inline(&mut self, describer: Describer, arguments: Vec<Rvalue>) -> Flow<Rvalue> {
        let frame = self.frame_for(describer, &[])?;
        self.enter_function(frame, arguments)
    }

    pub(in crate::lower) fn enter_function(&mut self, frame: Frame, arguments: Vec<Rvalue>) -> Flow<Rvalue> {
        let function = frame.function.clone();
        self.enter(frame, &function.parameters, &function.body, arguments)
    }

    pub(super) fn enter(
        &mut self,
        frame: Frame,
        parameters: &[Pattern],
        body: &Expr,
        arguments: Vec<Rvalue>,
    ) -> Flow<Rvalue> {
        if self.frames.iter().filter(|outer| std::ptr::eq(outer.body, frame.body)).count() >= MOST_REENTRIES {
            let name = frame.function.name;
            return self.refuse(format!(
                "`{name}` calls itself, and recursion cannot be used in a kernel: write a loop"
            ));
        }
        if self.places.kernel().values.len() > MOST_VALUES {
            return self.refuse("this kernel is too large once its calls are inlined");
        }
        self.frames.push(frame);
        let result = self.exitable(&mut |lower, exit| {
            lower.frame_mut().enclosing.push(Enclosing { exit: exit.clone(), iteration: None });
            for (pattern, argument) in parameters.iter().zip(&arguments) {
                lower.bind(pattern, Place::Fixed(argument.clone()))?;
            }
            lower.value(body)
        });
        self.frames.pop();
        result
    }
}
