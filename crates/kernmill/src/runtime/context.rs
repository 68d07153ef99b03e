//! What a device's threads share without taking the queue's lock.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::tuning::Tuning;
use crate::backend::Compiler;
use crate::backend::info::Info;

pub struct Context {
    pub info: Info,
    pub compiler: Box<dyn Compiler>,
    pub tuning: Mutex<Tuning>,
    compilations: AtomicU64,
}

impl Context {
    pub fn new(info: Info, compiler: Box<dyn Compiler>) -> Self {
        Self { info, compiler, tuning: Mutex::default(), compilations: AtomicU64::new(0) }
    }

    pub fn compilations(&self) -> u64 {
        self.compilations.load(Relaxed)
    }

    pub fn count_compilation(&self) {
        self.compilations.fetch_add(1, Relaxed);
    }

    pub fn reset_compilations(&self) {
        self.compilations.store(0, Relaxed);
    }
}
