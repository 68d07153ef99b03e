//! The gradient of a custom operation that has no backward function, which comes from the [journal](crate::runtime::journal) of its launches.
//!
//! The derivative of the operation is a linear map, which one more primitive applies. In reverse mode that takes the outputs' cotangents to the
//! inputs', and in forward mode the inputs' tangents to the outputs'. Each mode is the other's gradient, which is how `jvp` reaches forward mode.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use kernmill_lang::abi::types::Type;

use super::cotangent::wide;
use super::joint;
use crate::array::build::primitive::{ArrayType, output_nodes};
use crate::array::graph::node::{Inputs, Node};
use crate::array::graph::primitive::{PrimitiveCall, PrimitiveLaunch, Updating};
use crate::array::graph::rule::{Cotangent, Marks, Rule, Wanted};
use crate::runtime::journal::{FloatLayout, Journal, Mode};
use crate::support::caller::{self, Line, blame};
use crate::support::lock;
use crate::{Error, Result};

/// What an operation's launches leave for its derivatives.
struct Record {
    /// For each input: whether a gradient is being taken through it.
    is_active: Vec<bool>,
    journal: OnceLock<Journal>,
}

/// The operation's own handle on its record. It dangles once no gradient can be asked for, and the launches are then simply run.
pub struct Journaling(Weak<Record>);

impl Journaling {
    /// Runs an operation's `launches`, which must take the inputs that they are given and not the call's own.
    pub fn run(
        &self,
        call: &PrimitiveLaunch,
        launches: impl FnOnce(&[Arc<Node>]) -> Result<()>,
    ) -> Result<()> {
        let Some(record) = self.0.upgrade().filter(|_| !call.is_rehearsal) else {
            return launches(call.inputs);
        };
        let mut journal = Journal::default();
        let mut inputs = vec![];
        for (input, &is_active) in call.inputs.iter().zip(&record.is_active) {
            // An array shares its buffer with its `stop_gradient`, and the journal must tell the two apart.
            let bytes = input.bytes()?.distinct()?;
            journal.add_array(&bytes, input.ty, is_active)?;
            inputs.push(Node::traced(&input.device, input.shape.clone(), input.ty, Ok(bytes), input.trace));
        }
        for (bytes, ty) in call.all_outputs() {
            journal.add_array(&bytes, ty, false)?;
        }
        _ = record.journal.set(journal.during(|| launches(&inputs))?);
        Ok(())
    }
}

/// The gradient of a custom operation that is about to be made, if one is being taken.
pub struct DerivedGradient(Option<Arc<Record>>);

impl DerivedGradient {
    pub fn new(inputs: &[&Arc<Node>]) -> Self {
        let is_active = || inputs.iter().map(|input| input.is_tracked());
        let record = || Arc::new(Record { is_active: is_active().collect(), journal: OnceLock::new() });
        Self(is_active().any(|is_active| is_active).then(record))
    }

    /// What the operation must launch through.
    pub fn journaling(&self) -> Journaling {
        Journaling(self.0.as_ref().map(Arc::downgrade).unwrap_or_default())
    }

    /// The operation's `outputs`, with this gradient.
    #[track_caller]
    pub fn give_to(self, name: &'static str, inputs: &[&Arc<Node>], outputs: &[Arc<Node>]) -> Vec<Arc<Node>> {
        let Some(record) = self.0 else { return outputs.to_vec() };
        let arrays = inputs.iter().copied().chain(outputs).cloned().collect();
        let operands = Vec::from_iter(inputs.iter().map(|&input| Some(input.clone())));
        Arc::new(Derivative { name, line: caller::line(), record, arrays }).with_rule(
            Mode::Reverse,
            &operands,
            outputs,
            &[],
        )
    }
}

struct Derivative {
    name: &'static str,
    line: Line,
    record: Arc<Record>,
    /// The operation's inputs, and then its outputs.
    arrays: Vec<Arc<Node>>,
}

/// The results of one application, with a place for each array on that side of the operation.
struct Applied {
    nodes: Vec<Arc<Node>>,
    /// For each: whether it needs no marks, and so may start as zeros.
    is_plain: Arc<[AtomicBool]>,
}

impl Derivative {
    /// The numbers of the arrays whose derivatives `mode` takes, and of those whose derivatives it gives.
    fn sides(&self, mode: Mode) -> [std::ops::Range<usize>; 2] {
        let count = self.record.is_active.len();
        let [inputs, outputs] = [0..count, count..self.arrays.len()];
        if mode == Mode::Reverse { [outputs, inputs] } else { [inputs, outputs] }
    }

    fn has_derivative(&self, array: usize) -> bool {
        self.arrays[array].ty.has_floats()
            && self.record.is_active.get(array).is_none_or(|&is_active| is_active)
    }

    /// Records `results` as a function of `operands`, whose gradient is this map in `mode`. A gradient along one of the `fixed` is refused.
    fn with_rule(
        self: Arc<Self>,
        mode: Mode,
        operands: &[Option<Arc<Node>>],
        results: &[Arc<Node>],
        fixed: &[Arc<Node>],
    ) -> Vec<Arc<Node>> {
        let places = Vec::from_iter((0..operands.len()).filter(|&place| operands[place].is_some()));
        let inputs = Vec::from_iter(operands.iter().flatten().chain(fixed));
        if results.iter().any(|result| result.error().is_some())
            || !inputs.iter().any(|input| input.is_tracked())
        {
            return results.to_vec();
        }
        joint::record(&inputs, results, |seeds| {
            let latest = Mutex::new(None);
            Rule::Direct(Arc::new(move |_: &Arc<Node>, _: &Cotangent, wanted: Wanted| {
                let &place = places
                    .get(wanted.number)
                    .ok_or_else(|| self.refusal("its kernels have no second derivative"))?;
                let latest = &mut *lock(&latest);
                let seeds = seeds.take();
                if seeds.iter().any(Option::is_some) {
                    *latest = Some(self.apply(mode, seeds)?);
                }
                let Applied { nodes, is_plain } = latest.as_ref().expect("a result has reached the hub");
                let has_no_marks = mode == Mode::Reverse && wanted.marks == Marks::None;
                is_plain[place].store(has_no_marks, Relaxed);
                Ok(Some(Cotangent {
                    node: nodes[place].clone(),
                    marks: if has_no_marks { Marks::None } else { Marks::Followed },
                }))
            }))
        })
    }

    fn refusal(&self, reason: &str) -> Error {
        blame(
            self.name,
            self.line,
            Error::invalid(format!("{reason}: give the operation a backward function")),
        )
    }

    /// A shadow has its array's layout, and so must the array's cotangent.
    fn validate(&self, element: &'static Type) -> Result<()> {
        let mut has_enum = false;
        element.leaves(0, &mut |leaf, _| has_enum |= matches!(leaf, Type::Enum(_)) && leaf.has_floats());
        match FloatLayout::of(element) {
            _ if has_enum => Err(self.refusal("there is no gradient through an array of enums that hold floats")),
            Some(layout) if layout.has_halves() && (matches!(layout, FloatLayout::Mixed(_)) || wide(element).size() != 2 * element.size()) => {
                Err(self.refusal(&format!("there is no gradient through an array of `{element}`, which has 16-bit floats among other fields")))
            }
            _ => Ok(()),
        }
    }

    fn apply(self: &Arc<Self>, mode: Mode, seeds: Vec<Option<Cotangent>>) -> Result<Applied> {
        let [from, to] = self.sides(mode);
        let seeds = Vec::from_iter(
            seeds.into_iter().map(|seed| Some(seed?.widened().with_marks(Marks::Followed).node)),
        );
        let seeded =
            Vec::from_iter(from.zip(&seeds).filter(|(_, seed)| seed.is_some()).map(|(array, _)| array));
        let wanted = Vec::from_iter(to.clone().filter(|&array| self.has_derivative(array)));
        seeded.iter().chain(&wanted).try_for_each(|&array| self.validate(self.arrays[array].ty))?;

        // The first seed becomes a shadow in place, if nothing else has it. The last input only makes it wait for the journal.
        let operands =
            Inputs::from_iter(seeds.iter().flatten().chain(self.arrays.last()).map(Node::detached));
        let shadow_type =
            |array: &usize| ArrayType::new(wide(self.arrays[*array].ty), &self.arrays[*array].shape);
        let types = Vec::from_iter(seeded[..1].iter().chain(&wanted).map(shadow_type));
        let is_plain: Arc<[_]> = to.clone().map(|_| AtomicBool::new(false)).collect();
        let application = Application {
            mode,
            record: self.record.clone(),
            results: wanted.iter().map(|&array| (array, FloatLayout::of(self.arrays[array].ty))).collect(),
            first_result: to.start,
            seeded,
            is_plain: is_plain.clone(),
        };
        let call = PrimitiveCall::new(
            self.name,
            self.line,
            operands.clone(),
            Updating(move |call: &PrimitiveLaunch| application.launch(call)),
        );
        let mut made = output_nodes(Arc::new(call), &Vec::from_iter(&operands), &types).into_iter().skip(1);
        let result = |array: usize| {
            let primal = &self.arrays[array];
            self.has_derivative(array)
                .then(|| made.next())
                .flatten()
                .unwrap_or_else(|| primal.zeros(&primal.shape))
        };
        let results = Vec::from_iter(to.map(result));
        let transposed = if mode == Mode::Reverse { Mode::Forward } else { Mode::Reverse };
        let inputs = &self.arrays[..self.record.is_active.len()];
        Ok(Applied { nodes: self.clone().with_rule(transposed, &seeds, &results, inputs), is_plain })
    }
}

/// The primitive that applies a derivative. Arrays are known by their numbers in the journal.
struct Application {
    mode: Mode,
    record: Arc<Record>,
    /// The array that each of its inputs is a derivative of.
    seeded: Vec<usize>,
    /// The same for its outputs after the first.
    results: Vec<(usize, Option<FloatLayout>)>,
    first_result: usize,
    is_plain: Arc<[AtomicBool]>,
}

impl Application {
    fn launch(&self, call: &PrimitiveLaunch) -> Result<()> {
        if call.is_rehearsal {
            return Ok(());
        }
        let journal = self.record.journal.get().expect("the operation has run before its derivative");
        let arrays = || self.seeded.iter().copied().chain(self.results.iter().map(|&(array, _)| array));
        arrays().try_for_each(|array| journal.check(array))?;

        let mut shadows = Vec::from_iter((0..=arrays().max().unwrap_or(0)).map(|_| None));
        shadows[self.seeded[0]] = Some(call.output_bytes(0));
        for (&array, seed) in self.seeded.iter().zip(call.inputs).skip(1) {
            shadows[array] = Some(seed.bytes()?.to_buffer(&seed.device)?);
        }
        for (number, &(array, layout)) in self.results.iter().enumerate() {
            let shadow = shadows[array].insert(call.output_bytes(1 + number));
            match layout.filter(|_| !self.is_plain[array - self.first_result].load(Relaxed)) {
                Some(layout) => layout.mark(shadow)?,
                None => shadow.clear()?,
            }
        }
        journal.differentiate(self.mode, shadows)
    }
}
