//! What every operation's table asks of its gradient.

use std::fmt::Debug;

use kernmill::check_gradient_async;
use kernmill::prelude::*;

/// It takes `f64`. A software driver is spared, since it would take minutes to compile them all.
pub fn can_check(device: &Device) -> bool {
    device.supports(Feature::F64) && device.supports(Feature::Atomic64) && !device.is_emulated()
}

/// Asserts that its gradients of the first and second order agree with central differences, if it [`can_check`].
pub async fn has_gradients<P: Params, R: Params>(
    device: &Device,
    what: impl Debug,
    params: &P,
    function: impl Fn(&P) -> R,
) {
    /// There is one of these for each form, where there would be one for each function.
    async fn check<P: Params, R: Params>(what: &dyn Debug, params: &P, function: &dyn Fn(&P) -> R) {
        // With the result as the seed, even a linear function's rule is differentiated.
        let gradient = |params: &P| vjp(params, &function(params), function);
        check_gradient_async(params, function).await.unwrap_or_else(|error| panic!("{what:?}: {error}"));
        check_gradient_async(params, gradient)
            .await
            .unwrap_or_else(|error| panic!("{what:?}, second order: {error}"));
    }
    if can_check(device) {
        check(&what, params, &function).await;
    }
}
