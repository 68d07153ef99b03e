//! A launch's arguments, as one block of 32-bit words that every back end reads the same way.
//!
//! A header comes first, then each argument in order. An index takes two words, the low one first.

use kernmill_lang::abi::description::{Callee, Describer};
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::abi::types::Type;
use kernmill_lang::data::{Data, Words};
use kernmill_lang::device_fn::{self, DeviceFn, Erased, Named, Operands};
use smallvec::SmallVec;

/// An indirect grid has no more threads than this, so a narrow index has room to step past its end.
pub const MOST_INDIRECT_THREADS: u32 = (1 << 31) - 1;

/// Where each part of the header starts.
pub mod header {
    /// The grid's threads along each of three axes, as indices.
    pub const EXTENT: usize = 0;
    /// Their product, as an index.
    pub const THREADS: usize = 6;
    /// The grid's workgroups along each of three axes.
    pub const GROUPS: usize = 8;
    /// Their product.
    pub const GROUP_COUNT: usize = 11;
    /// The address of the page of reports.
    pub const PAGE: usize = 12;
    /// The launch's slot in that page.
    pub const SLOT: usize = 14;
    /// What the launch writes in its slot to show that the record is its own.
    pub const TICKET: usize = 15;
    /// Always zero, which no compiler can know.
    pub const ZERO: usize = 16;
    /// If a launch sets it to anything but zero, the CPU gives each core that is running it a number of its own here.
    pub const CORE: usize = 17;
    pub const LEN: usize = 18;
}

/// The memory in which launches leave their reports, in 32-bit words.
pub mod page {
    pub const SLOTS: usize = 256;
    /// A slot holds the launch's ticket, the report's number, the thread's position as three
    /// indices, and the report's own words.
    pub const SLOT_WORDS: usize = 32;
    pub const REPORT: usize = 1;
    pub const THREAD: usize = 2;
    pub const DETAIL: usize = 8;
    /// Counts the words that threads have asked to print. It is cleared after each launch.
    pub const PRINT_CURSOR: usize = SLOTS * SLOT_WORDS;
    /// Each printed entry is its report's number, its length, and its words.
    pub const PRINTED: usize = PRINT_CURSOR + 4;
    pub const PRINT_WORDS: usize = 1 << 18;
    pub const WORDS: usize = PRINTED + PRINT_WORDS;
}

#[derive(Clone, Copy)]
pub struct LaunchParameter {
    pub name: &'static str,
    /// Where its words start.
    pub word: usize,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy)]
pub enum ParameterKind {
    Value(&'static Type),
    /// A value that is compiled in.
    Constant(&'static Type),
    /// It has no words, and is compiled in as a [`Known`](kernmill_lang::tile::Known).
    Known(usize),
    /// An address, the length, and the shape if it is a view.
    Buffer {
        element: &'static Type,
        writable: bool,
        rank: Option<usize>,
    },
    /// Its captured values.
    Function(Named),
    /// The same for one step of a chain. The steps up to the `last` are one parameter.
    Step {
        function: Named,
        operands: Operands,
        last: bool,
    },
    /// It has no words, and takes the place of the parameters just before it, which are its fields.
    Struct {
        name: &'static str,
        fields: usize,
        impls: fn() -> Impls,
    },
    /// It has no words, and takes the place of the parameter just before it, to which it refers.
    Reference,
    /// The address of an indirect grid's counts, of which there are so many. The kernel's body does not see it.
    Counts(usize),
}

/// The slices that lie in one buffer, of which at least one is writable.
#[derive(Clone)]
pub struct SharedBuffer {
    /// Their numbers among the launch's slices, in order.
    pub bindings: Vec<u32>,
}

/// What an identity has for each of the things that it cannot name by a type or a function. No function has such an
/// address.
mod tag {
    pub const COUNTS: usize = usize::MAX;
    pub const SHARED_BUFFER: usize = usize::MAX - 1;
}

/// Most kernels have no more parameters than this.
const FEW_PARAMETERS: usize = 8;

#[derive(Clone)]
pub struct LaunchArguments {
    pub kernel: Describer,
    pub parameters: SmallVec<[LaunchParameter; 4]>,
    pub words: Words,
    pub shared_buffers: Vec<SharedBuffer>,
    /// All that shapes the compiled code: the kernel, its arguments' types, its functions and its constants. The
    /// kernel does not stand for the types, since an optimiser merges instances whose bodies do not name them.
    pub identity: SmallVec<[usize; 24]>,
}

impl LaunchArguments {
    #[inline]
    pub fn new(kernel: Describer) -> Self {
        let (words, identity) = (Words::from_elem(0, header::LEN), SmallVec::from_elem(kernel as usize, 1));
        Self { kernel, parameters: SmallVec::new(), words, shared_buffers: vec![], identity }
    }

    #[inline]
    fn add(&mut self, name: &'static str, kind: ParameterKind) -> usize {
        match kind {
            ParameterKind::Value(ty) | ParameterKind::Constant(ty) => {
                ty.identify(&mut |number| self.identity.push(number))
            }
            ParameterKind::Buffer { element, rank, .. } => {
                element.identify(&mut |number| self.identity.push(number));
                rank.into_iter().for_each(|rank| self.identity.push(rank));
            }
            ParameterKind::Known(value) => self.identity.push(value),
            ParameterKind::Counts(len) => self.identity.extend([tag::COUNTS, len]),
            ParameterKind::Function(..) | ParameterKind::Step { .. } => {}
            ParameterKind::Struct { .. } | ParameterKind::Reference => {}
        }
        if self.parameters.len() == FEW_PARAMETERS {
            self.make_room_for_many();
        }
        self.parameters.push(LaunchParameter { name, word: self.words.len(), kind });
        self.words.len()
    }

    /// Growing step by step would take a sixth of the time of launching a kernel with tensors, which have many fields.
    #[cold]
    fn make_room_for_many(&mut self) {
        self.parameters.reserve(48);
        self.words.reserve(192);
        self.identity.reserve(96);
    }

    pub fn value<T: Data>(&mut self, name: &'static str, value: &T) {
        // A tensor map is read in place.
        if align_of::<T>() >= 64 {
            self.words.resize(self.words.len().next_multiple_of(16), 0);
        }
        self.add(name, ParameterKind::Value(const { &T::TYPE }));
        value.encode(&mut self.words);
    }

    pub fn constant<T: Data>(&mut self, name: &'static str, value: &T) {
        let start = self.add(name, ParameterKind::Constant(const { &T::TYPE }));
        value.encode(&mut self.words);
        self.identity.extend(self.words[start..].iter().map(|&word| word as usize));
    }

    pub fn known(&mut self, name: &'static str, value: usize) {
        self.add(name, ParameterKind::Known(value));
    }

    pub fn function(&mut self, name: &'static str, closure: &Erased) {
        self.add_function(name, ParameterKind::Function(closure.function), closure);
    }

    /// As [`Self::function`], for one that may be a chain.
    pub fn device_fn<F>(&mut self, name: &'static str, function: &DeviceFn<F>) {
        let steps = device_fn::steps(function);
        if steps.is_empty() {
            self.function(name, &Erased::new(function));
        }
        for (k, &(ref step, operands)) in steps.iter().enumerate() {
            let last = k + 1 == steps.len();
            // No function has this address, so a chain's identity is no plain function's.
            self.identity.extend([usize::from(last)].into_iter().chain(operands.map(usize::from)));
            self.add_function(name, ParameterKind::Step { function: step.function, operands, last }, step);
        }
    }

    fn add_function(&mut self, name: &'static str, kind: ParameterKind, closure: &Erased) {
        self.add(name, kind);
        self.words.extend_from_slice(&closure.captured);
        let Named { callee, pulls } = closure.function;
        pulls.arguments().iter().for_each(|&argument| self.identity.extend([2, argument.into()]));
        match callee {
            Callee::Function(describe) => self.identity.extend([describe as usize, 0]),
            Callee::Intrinsic(intrinsic, result) => {
                // No function has a small number for its address, and the 3 tells this from a pull.
                self.identity.extend([3, result.is_some().into()].into_iter().chain(intrinsic.numbers()));
                result.inspect(|result| result.identify(&mut |number| self.identity.push(number)));
            }
        }
    }

    /// Returns where the buffer's address belongs, which the back end knows.
    #[inline]
    pub fn buffer(
        &mut self,
        name: &'static str,
        element: &'static Type,
        writable: bool,
        len: usize,
        shape: Option<&[usize]>,
    ) -> usize {
        self.words.resize(self.words.len().next_multiple_of(2), 0);
        let start = self.add(name, ParameterKind::Buffer { element, writable, rank: shape.map(<[_]>::len) });
        [0, len].iter().chain(shape.unwrap_or_default()).for_each(|index| index.encode(&mut self.words));
        start
    }

    /// Gives the last parameter the name of the field that it is to be.
    pub fn rename_last(&mut self, name: &'static str) {
        self.parameters.last_mut().expect("it follows a parameter").name = name;
    }

    /// Makes a struct of the last so many parameters.
    pub fn structure(
        &mut self,
        name: &'static str,
        type_name: &'static str,
        fields: usize,
        impls: fn() -> Impls,
    ) {
        self.add(name, ParameterKind::Struct { name: type_name, fields, impls });
    }

    /// Passes the last parameter by reference.
    pub fn reference(&mut self, name: &'static str) {
        self.add(name, ParameterKind::Reference);
    }

    /// Makes the grid indirect, with `len` counts in one more buffer. Returns where that buffer's address belongs.
    pub fn counts(&mut self, len: usize) -> usize {
        self.words.resize(self.words.len().next_multiple_of(2), 0);
        let start = self.add("counts", ParameterKind::Counts(len));
        self.words.extend([0, 0]);
        start
    }

    /// Says which slices lie in one buffer. It replaces what was said of that buffer before.
    pub fn share_buffer(&mut self, bindings: Vec<u32>) {
        self.identity.extend([tag::SHARED_BUFFER, bindings.len()]);
        self.identity.extend(bindings.iter().map(|&binding| binding as usize));
        self.shared_buffers.retain(|known| known.bindings[0] != bindings[0]);
        self.shared_buffers.push(SharedBuffer { bindings });
    }
}

#[inline]
pub fn set_double_word(words: &mut [u32], at: usize, value: u64) {
    (words[at], words[at + 1]) = (value as u32, (value >> 32) as u32);
}

#[inline]
pub fn double_word(words: &[u32], at: usize) -> u64 {
    u64::from(words[at]) | u64::from(words[at + 1]) << 32
}
