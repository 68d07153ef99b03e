//! What the standard library lacks in a browser: somewhere to print, and a timer.

#[cfg(target_family = "wasm")]
pub use browser::*;
#[cfg(not(target_family = "wasm"))]
pub use native::*;

#[cfg(not(target_family = "wasm"))]
mod native {
    // Only the macros let a test capture the text, and they panic on a closed stream. A `Drop` may be the
    // caller.
    use std::panic::catch_unwind;

    pub fn print(lines: &str) {
        _ = catch_unwind(|| print!("{lines}"));
    }

    pub fn complain(line: &str) {
        _ = catch_unwind(|| eprintln!("{line}"));
    }
}

#[cfg(target_family = "wasm")]
mod browser {
    use wasm_bindgen::prelude::*;

    #[wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_namespace = console)]
        fn log(line: &str);

        #[wasm_bindgen(js_namespace = console, js_name = error)]
        pub fn complain(line: &str);

        #[wasm_bindgen(js_name = setTimeout)]
        fn set_timeout(callback: JsValue, milliseconds: f64);
    }

    pub fn print(lines: &str) {
        lines.lines().for_each(log);
    }

    /// A browser takes a longer delay than an `i32` of milliseconds for none, so the call may come early.
    pub fn call_after(delay: std::time::Duration, call: impl FnOnce() + 'static) {
        set_timeout(Closure::once_into_js(call), (1e3 * delay.as_secs_f64()).ceil().min(i32::MAX.into()));
    }
}
