//! Read-only storage for arrays of constants.

use std::rc::Rc;

use super::{MemoryCell, Region, RegionKind};
use crate::ir::{IrBuilder, Space};
use crate::lower::value::Rvalue;

/// Lays out `values`, which are the items of nested arrays of these `lens`. Each scalar of their type gets a table of its
/// own. An item is `None` where it is the payload of a variant that its enum is not.
pub fn table(b: &mut IrBuilder, values: &[Option<Rvalue>], lens: &[usize]) -> Rc<Region> {
    let column = |part: &dyn Fn(&Rvalue) -> Option<Rvalue>| {
        Vec::from_iter(values.iter().map(|value| value.as_ref().and_then(part)))
    };
    Region::new(match values.iter().flatten().next() {
        None | Some(Rvalue::Ref(_)) => RegionKind::Vacant { was_read: false },
        Some(Rvalue::Num(first)) => {
            let bits = |value: &Option<Rvalue>| match value {
                Some(Rvalue::Num(num)) => b.kernel.constant(num.value).unwrap_or(0),
                _ => 0,
            };
            let space = Space::Table(values.iter().map(bits).collect());
            RegionKind::Cell(MemoryCell::allocate(b, first.scalar, space, lens))
        }
        Some(Rvalue::Record(kind, fields)) => {
            let field = |k: usize| table(b, &column(&|value| value.parts().get(k).cloned()), lens);
            RegionKind::Record(kind.clone(), (0..fields.len()).map(field).collect())
        }
        Some(Rvalue::Array(items)) => {
            let len = items.len();
            let item = |value: &Option<Rvalue>, k: usize| value.as_ref()?.parts().get(k).cloned();
            let all = Vec::from_iter(values.iter().flat_map(|value| (0..len).map(move |k| item(value, k))));
            RegionKind::Array { len, item: table(b, &all, &[lens, &[len]].concat()) }
        }
        Some(Rvalue::Enum(first)) => {
            let part = |value: &Rvalue, k: usize| match value {
                Rvalue::Enum(own) if k == 0 => Some(own.tag.into()),
                Rvalue::Enum(own) => own.payloads[k - 1].clone(),
                _ => None,
            };
            let parts = (0..=first.payloads.len()).map(|k| table(b, &column(&|value| part(value, k)), lens));
            RegionKind::Enum(first.definition, parts.collect())
        }
    })
}
