//! The gradient of an elementwise function, which the compiler derives from its code.
//!
//! Many need few of the function's inputs: that of `a + b` needs neither. Asking the compiler which it needs lets the
//! rest be fused away or freed, and has a function with no derivative refused before anything runs.

use std::sync::{Arc, LazyLock, Mutex};

use kernmill_compiler::ir::{self, Kernel, Space, Stmt};
use kernmill_compiler::lang::device_fn::{Erased, Pulls};
use kernmill_compiler::lang::types::Type;
use kernmill_compiler::lower::Shape;
use kernmill_compiler::lower::stage::{Generator, Stage, Staged};
use kernmill_compiler::pipeline::Prepared;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::array::node::{Line, Node, Op};
use crate::backend::lock;
use crate::runtime::cache::refused;
use crate::{Error, Result, kernel};

#[derive(Clone, Copy)]
enum Needs {
    /// The gradient is zero.
    Nothing,
    /// It is the result's own.
    Seed,
    /// A bit for each input that it is computed from.
    Inputs(u32),
}

/// The gradient of input `k`, unless it is zero.
pub fn slope(
    function: &Erased,
    line: Option<Line>,
    inputs: &[Arc<Node>],
    k: usize,
    seed: &Arc<Node>,
) -> Result<Option<Arc<Node>>> {
    let too_deep = || Error::invalid(format!("gradients go up to the order {}", Pulls::MOST));
    let pulled = function.pulled_back(k).ok_or_else(too_deep)?;
    let types = [&inputs[k]].into_iter().chain(inputs).chain([seed]).map(|node| node.ty).collect();
    let needs = Probe { types }.needs(&pulled, seed)?;
    Ok(match needs {
        Needs::Nothing => None,
        Needs::Seed => Some(seed.clone()),
        Needs::Inputs(mask) => {
            let kept = |(k, input): (usize, &Arc<Node>)| match mask & 1 << k {
                0 => input.zeros(&input.shape),
                _ => input.clone(),
            };
            Some(inputs[k].like(
                &seed.shape,
                Op::Map(pulled, line),
                inputs.iter().chain([seed]).enumerate().map(kept),
            ))
        }
    })
}

#[kernel]
fn gradient() {}

/// A kernel that stores a function of one element of each other buffer in the first.
struct Probe {
    types: SmallVec<[&'static Type; 4]>,
}

impl Generator for Probe {
    fn name(&self) -> &'static str {
        "array::gradient"
    }

    fn write(&self, stage: &mut Stage) -> Staged<()> {
        let (first, always) = (stage.b().index(0), stage.b().bool(true));
        let buffers = Vec::from_iter(self.types.iter().enumerate().map(|(k, ty)| stage.buffer(k, ty)));
        let arguments =
            buffers[1..].iter().map(|buffer| stage.load(buffer, first)).collect::<Staged<Vec<_>>>()?;
        stage.call(0, arguments, None).and_then(|result| stage.store(&buffers[0], first, always, &result))
    }
}

impl Probe {
    fn needs(&self, function: &Erased, seed: &Node) -> Result<Needs> {
        type Known = FxHashMap<(SmallVec<[usize; 24]>, Shape), Result<Needs>>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

        let (mut arguments, info) = (gradient().arguments, seed.device.info());
        arguments.function("map", function);
        self.types.iter().enumerate().for_each(|(k, ty)| _ = arguments.buffer("array", ty, k == 0, 0, None));
        let shape = Shape { checked: info.checks, units: info.units, ..Shape::plain(1, [1; 3]) };
        let probe = || {
            Prepared::new(&arguments, shape, Some(self)).map(|own| self.read(&own.kernel)).map_err(refused)
        };
        lock(&KNOWN).entry((arguments.identity.clone(), shape)).or_insert_with(probe).clone()
    }

    fn read(&self, kernel: &Kernel) -> Needs {
        let (mut loads, mut stored) = (vec![], vec![]);
        ir::walk(
            &kernel.body,
            &mut |stmt| match (stmt, stmt.access().map(|own| &kernel[own.memory].space)) {
                (Stmt::Load(values, _), Some(&Space::Buffer { binding, .. })) => {
                    loads.push((binding - 1, values[0]))
                }
                (Stmt::Store(_, values), Some(Space::Buffer { .. })) => stored.push(values[0]),
                _ => {}
            },
        );
        let seed = self.types.len() - 1;
        let is_alike =
            matches!((self.types[0], self.types[seed]), (Type::Scalar(a), Type::Scalar(b)) if a == b);
        match (&loads[..], &stored[..]) {
            _ if stored.iter().all(|&value| kernel.constant(value) == Some(0)) => Needs::Nothing,
            (&[(input, loaded)], &[only]) if is_alike && input as usize + 1 == seed && loaded == only => {
                Needs::Seed
            }
            _ => Needs::Inputs(loads.iter().fold(0, |mask, (input, _)| mask | 1 << input)),
        }
    }
}
