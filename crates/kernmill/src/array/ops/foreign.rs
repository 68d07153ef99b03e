//! Operations that another crate builds from ours.

use super::map::AnyArrays;
use crate::support::caller::{self, Operation};
use crate::{Array, Element};

impl<T: Element> Array<T> {
    /// Makes what `make` builds behave as one of the library's own operations, for a crate that adds more. Mark the
    /// function that calls this `#[track_caller]`.
    ///
    /// `make` runs only if the `inputs` are on one device and carry no error, so it may ask for their shapes. If it gives a
    /// complaint, the result carries that with the `name`, the inputs' shapes and the user's line. Faults and profiles
    /// name that line too.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[track_caller]
    /// fn diagonal(x: &Array<f32>) -> Array<f32> {
    ///     Array::operation("diagonal", x, || match *x.shape() {
    ///         [rows, columns] if rows == columns => Ok(x.flatten().slice(Step(.., rows as isize + 1))),
    ///         _ => Err("it must be a square matrix".into()),
    ///     })
    /// }
    ///
    /// let error = diagonal(&Array::zeros(&Device::best()?, [2, 3])).check().unwrap_err();
    /// assert!(error.to_string().starts_with("diagonal: [2, 3]: it must be a square matrix"));
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no input.
    #[track_caller]
    pub fn operation(
        name: &'static str,
        inputs: impl AnyArrays,
        make: impl FnOnce() -> Result<Self, String>,
    ) -> Self {
        let inputs = inputs.nodes();
        let device = &inputs.first().expect("an operation needs an input, to say where it runs").device;
        let own = Operation { name, line: caller::line(), is_foreign: true, is_gradient: false };
        let outer = caller::operation().map(|outer| Operation { is_foreign: true, ..outer });
        let _operation = caller::switch_to(outer.or(Some(own)));
        Self::attempt(name, device, &inputs, || Ok(make()?))
    }
}
