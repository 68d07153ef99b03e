//! Inputs for a function, and what the host makes of them.

use std::cell::Cell;
use std::panic;

use kernmill_testkit::Random;

use crate::Case;

/// Not a multiple of any subgroup's size, so that the last one is partly idle.
pub const THREADS: usize = 301;
/// How many inputs a thread draws in search of one on which the host does not panic.
const DRAWS: usize = 24;
/// How many of the inputs that panic are tried on a device. Each takes a launch.
const FAULTS: usize = 3;

pub struct Trial<'a> {
    pub case: &'a Case,
    pub uniform: [u32; 2],
    /// For each thread, its input and the host's result, which is `None` if every input panicked.
    pub threads: Vec<([u32; 4], Option<u32>)>,
    /// Threads, each with an input on which the host panics.
    pub faults: Vec<(usize, [u32; 4])>,
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case) -> Self {
        let mut random = Random(!case.seed);
        let mut trials = std::iter::repeat_with(|| Self::draw(case, &mut random));
        let first = trials.next().expect("there is no end of them");
        if first.is_sound() { first } else { trials.take(4).find(Self::is_sound).unwrap_or(first) }
    }

    /// Every thread has an input on which the host does not panic.
    pub fn is_sound(&self) -> bool {
        self.threads.iter().all(|(_, result)| result.is_some())
    }

    fn draw(case: &'a Case, random: &mut Random) -> Self {
        let mut trial = Self { case, uniform: words(random), threads: vec![], faults: vec![] };
        let mut draws = DRAWS;
        for thread in 0..THREADS {
            let mut drawn = ([0; 4], None);
            for _ in 0..draws {
                let input = words(random);
                drawn = (input, on_host(case, thread, input, trial.uniform));
                if drawn.1.is_some() {
                    break;
                }
                trial.faults.push((thread, input));
            }
            if drawn.1.is_none() {
                draws = 1;
            }
            trial.threads.push(drawn);
        }
        trial.faults = (0..trial.faults.len().min(FAULTS)).map(|_| random.pick(&trial.faults)).collect();
        trial
    }
}

fn words<const N: usize>(random: &mut Random) -> [u32; N] {
    let mut words = [0; N].map(|_| random.edgy(32) as u32);
    if random.percent(15) {
        words[random.below(N)] = words[random.below(N)];
    }
    words
}

thread_local!(static ASKING: Cell<bool> = const { Cell::new(false) });

fn on_host(case: &Case, thread: usize, input: [u32; 4], uniform: [u32; 2]) -> Option<u32> {
    ASKING.set(true);
    let result = panic::catch_unwind(|| (case.host)(thread as u32, input, uniform));
    ASKING.set(false);
    result.ok()
}

/// Other panics are still printed.
pub fn silence_its_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !ASKING.get() {
            usual(panic);
        }
    }));
}
