//! The layout of storage, and addresses within it.

use std::cell::RefCell;
use std::rc::Rc;

use kernmill_lang::abi::enums::Definition;
use kernmill_lang::abi::types::{Field, Scalar, Type};

use super::ages::Birth;
use super::loans::LoanId;
use crate::hir::StructName;
use crate::ir::{Access, BinOp, IrBuilder, Kernel, MemoryId, Space, Ty, Value, Var};
use crate::lower::scalar::ir_type;
use crate::lower::value::{RecordKind, StructType};
use crate::sorting::sort_by_key;

/// The storage of a variable, or of a part of one. Under an array, one region stands for that part of every item.
pub struct Region {
    pub(super) kind: RefCell<RegionKind>,
    /// The lengths of the private arrays around it.
    pub(super) lens: Vec<usize>,
    /// That of its variable. Buffers, shared memory and tables are older than anything.
    pub(super) birth: Birth,
}

#[derive(Clone)]
pub enum RegionKind {
    Vacant {
        was_read: bool,
    },
    Var(Scalar, Var),
    Cell(MemoryCell),
    Record(RecordKind, Vec<Rc<Region>>),
    Array {
        len: usize,
        item: Rc<Region>,
    },
    /// The tag, and then a tuple for each variant.
    Enum(&'static Definition, Vec<Rc<Region>>),
    /// A shared reference, kept as the value that it refers to.
    Borrowed(Rc<Region>),
    /// Any other reference, with the targets that it may have. The first region holds the number of the present one, and
    /// each of the others [what varies](Address::parts) of one target.
    Pointer(Vec<Address>, Vec<Rc<Region>>),
}

impl RegionKind {
    pub fn children(&self) -> &[Rc<Region>] {
        match self {
            Self::Vacant { .. } | Self::Var(..) | Self::Cell(_) => &[],
            Self::Record(_, parts) | Self::Enum(_, parts) | Self::Pointer(_, parts) => parts,
            Self::Array { item: only, .. } | Self::Borrowed(only) => std::slice::from_ref(only),
        }
    }
}

impl Region {
    pub fn new(kind: RegionKind) -> Rc<Self> {
        Rc::new(Self { kind: RefCell::new(kind), lens: vec![], birth: Birth::default() })
    }

    pub(super) fn vacant(lens: Vec<usize>, birth: Birth) -> Rc<Self> {
        Rc::new(Self { kind: RefCell::new(RegionKind::Vacant { was_read: false }), lens, birth })
    }

    /// A `ty` as the host lays it out, at `offset` bytes in `memory`, under arrays of these byte `strides`.
    pub fn in_memory(ty: &Type, memory: MemoryId, offset: usize, strides: &[usize]) -> Rc<Self> {
        let cell = |scalar: Scalar| {
            let size = scalar.size();
            RegionKind::Cell(MemoryCell {
                scalar,
                is_atomic: matches!(ty, Type::Atomic(_)),
                memory,
                size: size as u8,
                offset: offset / size,
                strides: strides.iter().map(|stride| stride / size).collect(),
            })
        };
        let of_field = |field: &Field| Self::in_memory(&field.ty, memory, offset + field.offset, strides);
        Self::new(match ty {
            Type::Scalar(scalar) | Type::Atomic(scalar) => cell(*scalar),
            Type::Array(item, len) => {
                let strides = [strides, &[item.size()]].concat();
                RegionKind::Array { len: *len, item: Self::in_memory(item, memory, offset, &strides) }
            }
            Type::Struct(layout) => {
                let mut fields = Vec::from_iter(layout.fields);
                sort_by_key(&mut fields, |field| field.name);
                let ty = StructType {
                    name: StructName::of(layout),
                    fields: fields.iter().map(|field| field.name.to_string()).collect(),
                };
                RegionKind::Record(
                    RecordKind::Struct(Rc::new(ty)),
                    fields.into_iter().map(of_field).collect(),
                )
            }
            Type::Enum(about) => {
                let payload = |fields: &&[Field]| {
                    Self::new(RegionKind::Record(RecordKind::Tuple, fields.iter().map(of_field).collect()))
                };
                let tag = Self::new(cell(about.definition.tag));
                RegionKind::Enum(
                    about.definition,
                    [tag].into_iter().chain(about.payloads.iter().map(payload)).collect(),
                )
            }
            // A tuple has no layout, and so is no buffer's element.
            Type::Tuple(_) => RegionKind::Vacant { was_read: false },
        })
    }

    pub fn kind(&self) -> RegionKind {
        self.kind.borrow().clone()
    }

    pub fn is_vacant(&self) -> bool {
        matches!(*self.kind.borrow(), RegionKind::Vacant { .. })
    }

    /// Whether it and every region within it pass `test`.
    pub fn all(&self, test: &dyn Fn(&RegionKind) -> bool) -> bool {
        let kind = self.kind.borrow();
        test(&kind) && kind.children().iter().all(|child| child.all(test))
    }

    /// The memory that it is in, and the first byte of an element that it has there.
    pub fn origin(&self) -> Option<(MemoryId, usize)> {
        match &*self.kind.borrow() {
            RegionKind::Cell(cell) => Some((cell.memory, cell.offset * usize::from(cell.size))),
            other => other.children().iter().filter_map(|child| child.origin()).min(),
        }
    }

    pub(super) fn name_variables(&self, kernel: &mut Kernel, name: &'static str) {
        match &*self.kind.borrow() {
            RegionKind::Var(_, var) => kernel.var_names[var.index()] = Some(name),
            RegionKind::Pointer(..) => {}
            other => other.children().iter().for_each(|child| child.name_variables(kernel, name)),
        }
    }
}

/// A scalar in memory, at `offset` plus each enclosing array's index times its stride. Those count cells of its size.
#[derive(Clone)]
pub struct MemoryCell {
    pub scalar: Scalar,
    pub is_atomic: bool,
    pub memory: MemoryId,
    size: u8,
    offset: usize,
    strides: Vec<usize>,
}

impl MemoryCell {
    /// In a memory of its own, which has one for each item of nested arrays. Equal tables share theirs.
    pub(super) fn allocate(b: &mut IrBuilder, scalar: Scalar, space: Space, lens: &[usize]) -> Self {
        let size = ir_type(scalar).bits().div_ceil(32) as u8 * 4;
        let bytes = lens.iter().product::<usize>() as u64 * u64::from(size);
        let mut memories = b.kernel.memories.iter();
        let equal = memories
            .position(|other| space != Space::Private && other.space == space && other.bytes == bytes);
        let memory = equal.map_or_else(|| b.memory(space, bytes), |number| MemoryId(number as u32));
        let strides = (1..=lens.len()).map(|depth| lens[depth..].iter().product()).collect();
        Self { scalar, is_atomic: false, memory, size, offset: 0, strides }
    }

    pub fn access(&self, b: &mut IrBuilder, address: &Address) -> Access {
        let mut at = b.index(0);
        for (&index, &stride) in address.indices.iter().zip(&self.strides) {
            let index = b.to_index(index);
            let stride = b.index(stride);
            at = b.mul_add(index, stride, at);
        }
        let at = b.with(BinOp::Add, at, self.offset as u64);
        Access { guard: address.guard, ..b.access(self.memory, self.size, at) }
    }

    pub(super) fn is_narrow(&self) -> bool {
        self.size < 4
    }

    /// The type in which its value travels to and from memory.
    pub(super) fn stored_type(&self) -> Ty {
        if self.is_narrow() || self.scalar == Scalar::Bool { Ty::U32 } else { ir_type(self.scalar) }
    }
}

/// A region, and which of the items that it stands for is meant.
#[derive(Clone)]
pub struct Address {
    pub region: Rc<Region>,
    /// One for each enclosing array. Each is a `usize`, or in a generated kernel an index.
    pub indices: Vec<Value>,
    /// False if any of them was out of range.
    pub guard: Value,
    /// The start and length of the part of an array that is meant.
    pub window: Option<[Value; 2]>,
    /// That may be less than the whole array.
    pub is_sliced: bool,
    /// The closures' captures through which it was reached.
    pub loans: Vec<LoanId>,
}

impl Address {
    pub fn whole(b: &mut IrBuilder, region: Rc<Region>) -> Self {
        Self { region, indices: vec![], guard: b.bool(true), window: None, is_sliced: false, loans: vec![] }
    }

    pub fn child(&self, region: &Rc<Region>) -> Self {
        Self { region: region.clone(), window: None, is_sliced: false, ..self.clone() }
    }

    pub fn item(&self, region: &Rc<Region>, index: Value) -> Self {
        let mut item = self.child(region);
        item.indices.push(index);
        item
    }

    /// The same, with a window on all of it if it is an array that has none.
    pub fn with_window(mut self, b: &mut IrBuilder) -> Self {
        if let (RegionKind::Array { len, .. }, None) = (self.region.kind(), self.window) {
            self.window = Some([b.usize(0), b.usize(len)]);
        }
        self
    }

    /// What is known only at run time: the indices, the guard and the window.
    pub fn parts(&mut self) -> impl Iterator<Item = &mut Value> {
        self.indices.iter_mut().chain([&mut self.guard]).chain(self.window.iter_mut().flatten())
    }
}
