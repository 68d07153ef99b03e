//! What every kind of scene is written with.

use kernmill_testkit::Random;

pub struct Writer {
    pub random: Random,
    /// The chance, in percent, that an item is marked.
    marking: usize,
    candidates: u32,
}

/// One line of items, among them `case`, a marked `fn(u32) -> u32`.
pub fn write(seed: u64) -> String {
    let mut random = Random(seed);
    let marking = random.pick(&[50, 75, 100]);
    let mut writer = Writer { random, marking, candidates: 0 };
    let items = match seed % 10 {
        0 | 1 => writer.free_functions(),
        2 => writer.stds_traits(),
        _ => writer.methods(),
    };
    format!("use kernmill::prelude::*; {items}")
}

impl Writer {
    /// `#[device]`, or nothing.
    pub fn mark(&mut self) -> &'static str {
        if self.random.percent(self.marking) { "#[device]" } else { "" }
    }

    /// A number that no other candidate returns.
    pub fn signature_value(&mut self) -> u32 {
        self.candidates += 1;
        1000 * self.candidates
    }

    /// `text`, with this chance in percent.
    pub fn maybe(&mut self, chance: usize, text: String) -> String {
        if self.random.percent(chance) { text } else { String::new() }
    }
}
