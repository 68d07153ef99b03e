use std::sync::{Arc, Mutex};

use kernmill::prelude::*;
use tracing::span::{Attributes, Id, Record};

/// Writes down each of kernmill's spans as it opens.
struct Spans(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Spans {
    fn enabled(&self, about: &tracing::Metadata<'_>) -> bool {
        about.target().starts_with("kernmill")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut text = span.metadata().name().to_string();
        span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            text += &format!(" {field}={value:?}")
        });
        self.0.lock().unwrap().push(text);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[kernel]
fn negate(x: &mut [i32]) {
    x[0] = -x[0];
}

#[test]
fn spans_cover_compiles_launches_and_copies() {
    let (device, seen) = (Device::open("cpu").unwrap(), Arc::default());
    // With one subscriber, tracing asks only the thread that first reaches a span whether it is wanted.
    let _second = tracing::Dispatch::new(Spans(Arc::default()));
    tracing::subscriber::with_default(Spans(Arc::clone(&seen)), || {
        let mut x = device.upload(&[1, 2]).unwrap();
        (0..2).for_each(|_| negate(&mut x).launch(1).unwrap());
        x.slice(1..).read().unwrap();
    });
    let expected = r#"copy to="device" bytes=8, lower kernel="negate", compile kernel="negate", launch kernel="negate", launch kernel="negate", copy to="host" bytes=4"#;
    assert_eq!(seen.lock().unwrap().join(", "), expected);
}
