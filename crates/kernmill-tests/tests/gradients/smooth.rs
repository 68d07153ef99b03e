//! What every operation's table asks of its gradient.

use kernmill::check_gradient_async;
use kernmill::prelude::*;

/// Asserts that its gradients of the first and second order agree with central differences, if the device has `f64`.
pub async fn has_gradients<P: Params, R: Params>(
    device: &Device,
    what: impl std::fmt::Debug,
    params: &P,
    function: impl Fn(&P) -> R,
) {
    if device.supports(Feature::F64) && device.supports(Feature::Atomic64) {
        // With the result as the seed, even a linear function's rule is differentiated.
        let gradient = |params: &P| vjp(params, &function(params), &function);
        check_gradient_async(params, &function).await.unwrap_or_else(|error| panic!("{what:?}: {error}"));
        check_gradient_async(params, gradient)
            .await
            .unwrap_or_else(|error| panic!("{what:?}, second order: {error}"));
    }
}
