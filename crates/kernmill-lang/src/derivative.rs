//! How kernel code steers its own derivative.

use crate::abi::built_in::intrinsics;
use crate::data::Data;

intrinsics! {
    /// `value`, as a constant to every gradient. It is for kernels and device functions, as `Array::stop_gradient` is for arrays.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let x = Device::best()?.array(&[3.0f32], [1]);
    /// let gradient = grad(&x, |x| x.map(device_fn!(|x: f32| x * kernmill::stop_gradient(x))).sum());
    /// assert_eq!(gradient.to_vec()?, [3.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    Derivative::Stop:
    pub fn kernmill::stop_gradient[T: Data](value: T) -> T = value;

    /// `function(input)`, with the derivative that `backward` gives in place of its own. It is for kernels and device functions.
    ///
    /// `backward` takes the input and a gradient of the result, and gives the input's gradient, which must be linear in the result's, or it is refused. Pass
    /// several inputs as a tuple. What `function` captures is still differentiated through its code.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// /// The straight-through estimator.
    /// #[device]
    /// fn rounded(x: f32) -> f32 {
    ///     kernmill::with_derivative(x, |x| x.round(), |_, seed| seed)
    /// }
    ///
    /// let x = Device::best()?.array(&[0.75f32, 2.25], [2]);
    /// assert_eq!(grad(&x, |x| x.map(device_fn!(rounded)).square().sum()).to_vec()?, [2.0, 4.0]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    Derivative::Custom:
    pub fn kernmill::with_derivative[X: Data, Y: Data, F: FnOnce(X) -> Y, B: Fn(X, Y) -> X](input: X, function: F, backward: B) -> Y =
        function(input);
}
