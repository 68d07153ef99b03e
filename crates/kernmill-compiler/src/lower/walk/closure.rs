//! Making closures, and calling them and other functions that are held as values.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Frame;
use crate::hir::{Capture, Closure};
use crate::lower::value::{ClosureCode, FunctionValue, Place, RecordKind, Rvalue};
use crate::lower::{Flow, Lower, pullback};

impl Lower<'_> {
    pub(super) fn closure(&mut self, closure: &Rc<Closure>) -> Flow<Rvalue> {
        let Frame { function, captured, blamed, .. } = self.frame();
        let code = ClosureCode {
            closure: closure.clone(),
            function: function.clone(),
            captured: captured.clone(),
            blamed: *blamed,
        };
        let fields = closure.captures.iter().map(|capture| self.capture(closure, capture));
        Ok(Rvalue::Record(RecordKind::Closure(Rc::new(code)), fields.collect::<Flow<_>>()?))
    }

    /// A `move` closure holds a variable's value, and any other a reference to it.
    fn capture(&mut self, closure: &Closure, capture: &Capture) -> Flow<Rvalue> {
        let mut variable = self.frame().locals[&capture.local].clone();
        if closure.moves {
            return self.places.read(&variable);
        }
        let places = &mut self.places;
        match (places.follow(&variable)?, &mut variable) {
            // It borrows what the reference leads to, which leaves the variable free to change.
            (Some(target), _) if !capture.is_rebound => return Ok(Rvalue::reference(target).borrowed()),
            (_, Place::Stored(address)) if !places.scalars.is_trusted => {
                places.loans.lend(
                    &mut places.ages,
                    address,
                    closure.body.position,
                    places.scalars.b.position,
                );
            }
            _ => {}
        }
        Ok(Rvalue::reference(variable))
    }

    /// Calls what `function` holds or refers to.
    pub(in crate::lower) fn invoke(&mut self, function: Place, arguments: Vec<Rvalue>) -> Flow<Rvalue> {
        let function = self.places.referent(function)?;
        match self.places.fields(&function)? {
            Some((RecordKind::Closure(code), captures)) => self.call_closure(&code, captures, arguments),
            Some((RecordKind::Function(chain), _)) if !chain.steps.is_empty() => {
                self.call_chain(&chain, arguments)
            }
            Some((RecordKind::Function(function), _)) => {
                pullback::call(self, &function, function.pulls.arguments(), arguments)
            }
            _ => self.refuse("a function pointer cannot be called from a kernel: pass the function by name"),
        }
    }

    fn call_closure(
        &mut self,
        code: &ClosureCode,
        fields: Vec<Place>,
        arguments: Vec<Rvalue>,
    ) -> Flow<Rvalue> {
        let closure = &code.closure;
        let mut locals = FxHashMap::default();
        for (capture, field) in closure.captures.iter().zip(fields) {
            let place = if closure.moves {
                // An `FnOnce` may change what it owns even if it is not itself `mut`.
                Place::Stored(self.places.writable(field)?)
            } else {
                self.places.follow(&field)?.unwrap_or(field)
            };
            locals.insert(capture.local, place);
        }
        let frame = Frame {
            function: code.function.clone(),
            blamed: code.blamed,
            captured: code.captured.clone(),
            locals,
            enclosing: vec![],
            body: closure.body.position,
        };
        self.enter(frame, &closure.parameters, &closure.body, arguments)
    }

    /// Each step takes some of the arguments and of the earlier steps' results, and the last gives the chain's.
    fn call_chain(&mut self, chain: &FunctionValue, mut values: Vec<Rvalue>) -> Flow<Rvalue> {
        let outer = std::mem::replace(&mut self.is_array_step, true);
        let outcome = chain.steps.iter().try_for_each(|(step, operands)| {
            let operands = operands.iter().map_while(|&k| values.get(usize::from(k)).cloned()).collect();
            self.invoke(Place::Fixed(step.clone()), operands).map(|result| values.push(result))
        });
        self.is_array_step = outer;
        outcome.map(|()| values.swap_remove(values.len() - 1))
    }
}
