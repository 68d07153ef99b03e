//! The numbers by which the parts of a kernel refer to each other, and a map that is keyed by them.

use std::marker::PhantomData;
use std::ops::Index;

/// A small number that names one part of a kernel. Each kind counts up from zero.
pub trait Id: Copy {
    fn from_number(number: usize) -> Self;
    fn number(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Id for $name {
            fn from_number(number: usize) -> Self {
                Self(number as u32)
            }

            fn number(self) -> usize {
                self.index()
            }
        }
    )*};
}

ids! {
    /// An immutable scalar of one thread. Its [`Def`](super::Def) is `kernel[value]`.
    Value,
    /// A mutable scalar of one thread. It starts as zero.
    Var,
    /// An array of scalars. Its [`Memory`](super::Memory) is `kernel[memory]`.
    MemoryId,
    /// The name of a block or a loop, which a [`Stmt::Break`](super::Stmt::Break) leaves.
    Label,
    /// The name by which a [`Call`](super::Call) finds its [`Function`](super::Function).
    FunctionId,
    /// An index into the kernel's [reports](super::Kernel::reports).
    ReportId,
}

/// A map from ids, kept as a vector with a slot for each. It is far less code than a hash map, of which each pair of
/// types would add another copy to a browser's module.
#[derive(Clone)]
pub struct IdMap<K, V> {
    slots: Vec<Option<V>>,
    key: PhantomData<K>,
}

impl<K, V> Default for IdMap<K, V> {
    fn default() -> Self {
        Self { slots: vec![], key: PhantomData }
    }
}

impl<K: Id, V> IdMap<K, V> {
    pub fn get(&self, key: K) -> Option<&V> {
        self.slots.get(key.number())?.as_ref()
    }

    pub fn contains(&self, key: K) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.values().next().is_none()
    }

    pub fn insert(&mut self, key: K, value: V) {
        *self.slot(key) = Some(value);
    }

    /// As [`Self::insert`], and gives the value that was there.
    pub fn replace(&mut self, key: K, value: V) -> Option<V> {
        self.slot(key).replace(value)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.slot(key).get_or_insert_with(make)
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        self.slots.get_mut(key.number())?.take()
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = K> {
        (0..self.slots.len()).filter(|&number| self.slots[number].is_some()).map(K::from_number)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().flatten()
    }

    fn slot(&mut self, key: K) -> &mut Option<V> {
        while self.slots.len() <= key.number() {
            self.slots.push(None);
        }
        &mut self.slots[key.number()]
    }
}

impl<K: Id, V> Index<K> for IdMap<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        self.get(key).expect("the map has the id")
    }
}

impl<K: Id, V> FromIterator<(K, V)> for IdMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| map.insert(key, value));
        map
    }
}
