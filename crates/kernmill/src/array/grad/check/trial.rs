//! Judging a gradient by what moves of the parameters do to the results.
//!
//! A long move is spoilt by the function's curvature, and a short one by rounding.

/// A move that disagrees is made again at a quarter of its length, up to this many in all.
const MOST_TRIALS: usize = 5;

/// What one move did to the weighted sum of the results.
#[derive(Clone, Copy)]
pub struct Trial {
    pub distance: f64,
    /// The change in the sum.
    pub found: f64,
    /// The change that the gradient predicts.
    pub predicted: f64,
    /// The size of change that the gradient leads one to expect from a move this long.
    pub scale: f64,
    /// The most that rounding can have added to `found`.
    pub rounding: f64,
    /// The most by which `found` and `predicted` may differ.
    pub allowed: f64,
}

impl Trial {
    fn error(self) -> f64 {
        (self.found - self.predicted).abs() / self.distance
    }

    pub fn agrees(self) -> bool {
        (self.found - self.predicted).abs() <= self.allowed && self.predicted.is_finite()
    }

    /// Whether the change is so small beside the results that a wrong gradient would agree too.
    pub fn is_lost_in_rounding(self) -> bool {
        4.0 * self.rounding > self.scale.max(self.found.abs())
    }
}

/// Whether the gradient is right, once these ever shorter moves can tell.
pub fn is_right(trials: &[Trial]) -> Option<bool> {
    match *trials {
        [] => None,
        [only] => only.agrees().then_some(true),
        // A curve's error falls with the square of the move, and a wrong gradient's stays.
        [.., a, b, c] if 8.0 * b.error() < a.error() && 8.0 * c.error() < b.error() => Some(true),
        [.., long, short] => {
            let has_fallen = 2.0 * short.error() < long.error() || long.found.is_nan();
            if short.distance > 0.0 && short.agrees() && has_fallen {
                return Some(true);
            }
            let change = short.found - long.found * (short.distance / long.distance);
            let has_settled = change.abs() <= short.rounding;
            (has_settled || trials.len() == MOST_TRIALS).then_some(false)
        }
    }
}

/// The change in the weighted sum, and the size of the numbers whose rounding is in it.
pub fn difference(ahead: &[f64], behind: &[f64], weights: &[f64]) -> (f64, f64) {
    if ahead == behind {
        return (0.0, ahead.iter().filter(|own| own.is_finite()).fold(0.0, |most, own| own.abs().max(most)));
    }
    // While some move, those that do not bring no rounding with them.
    let moved = ahead.iter().zip(behind).zip(weights).filter(|((a, b), _)| a != b);
    moved.fold((0.0, 0.0), |(sum, size), ((a, b), weight)| {
        (sum + weight * (a - b), f64::hypot(size, weight * a))
    })
}
