//! Arrays as text, in the form that NumPy's `print` gives.

use std::fmt::Debug;

use kernmill_lang::abi::types::Scalar;

use crate::array::graph::value::{NumberType, Value, values};
use crate::support::caller::{self, Line};
use crate::{Array, Element, Result, bf16, f16};

/// An array with more elements shows only so many at each end of each axis.
const LONGEST_WHOLE: usize = 1000;
const EDGE: usize = 3;
const LINE: usize = 75;
const PRECISION: usize = 8;

impl<T: Element + Debug> Array<T> {
    /// What `Display` shows. Only the elements that are shown are read.
    #[track_caller]
    pub fn to_string_async(&self) -> impl Future<Output = Result<String>> + Send {
        self.text(PRECISION, caller::line())
    }

    async fn text(&self, precision: usize, line: Line) -> Result<String> {
        let cut: Vec<_> =
            self.shape().iter().map(|&len| self.len() > LONGEST_WHOLE && len > 2 * EDGE).collect();
        let ends = |shown: Self, axis: usize| {
            let ends = [0, shown.shape()[axis] - EDGE]
                .map(|start| shown.slice_axis(axis as isize, start..start + EDGE));
            Self::concatenate(self.device(), ends, axis as isize)
        };
        let shown = (0..self.rank()).filter(|&axis| cut[axis]).fold(self.stop_gradient(), ends);
        let reading = {
            let _caller = caller::enter(line);
            shown.to_vec_async()
        };
        let elements = reading.await?;
        let words = match NumberType::of::<T>() {
            Some(kind) => words(kind, &values(&elements), precision, self.rank() == 0),
            None => elements.iter().map(|element| format!("{element:?}")).collect(),
        };
        Ok(if self.is_empty() { "[]".into() } else { nest(&words, shown.shape(), &cut, 1) })
    }
}

/// It waits for the array, and shows an error in place of its elements. A precision, as in `{:.3}`, is the
/// most digits to show after the point.
#[cfg(not(target_family = "wasm"))]
impl<T: Element + Debug> std::fmt::Display for Array<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &pollster::block_on(self.text(f.precision().unwrap_or(PRECISION), caller::line()))
                .unwrap_or_else(|error| format!("<error: {error}>")),
        )
    }
}

/// `depth` is how many brackets are open, with this one's.
fn nest(words: &[String], shape: &[usize], cut: &[bool], depth: usize) -> String {
    let [len, inner @ ..] = shape else { return words.concat() };
    let mut parts: Vec<_> =
        words.chunks(words.len() / len).map(|part| nest(part, inner, &cut[1..], depth + 1)).collect();
    if cut[0] {
        parts.insert(EDGE, "...".into());
    }
    let indent = " ".repeat(depth);
    if !inner.is_empty() {
        return format!("[{}]", parts.join(&("\n".repeat(inner.len()) + &indent)));
    }
    let mut lines: Vec<String> = vec![];
    for word in parts {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() + 2 * depth <= LINE => *line += &format!(" {word}"),
            Some(line) => {
                line.truncate(line.trim_end().len());
                lines.push(word);
            }
            None => lines.push(word),
        }
    }
    format!("[{}]", lines.join(&format!("\n{indent}")))
}

fn words(kind: NumberType, values: &[Value], precision: usize, alone: bool) -> Vec<String> {
    let part = |pick: fn((f64, f64)) -> f64, sign| {
        let numbers: Vec<_> = values.iter().map(|value| pick(value.parts())).collect();
        floats(
            kind.scalar,
            &numbers,
            if alone && precision == PRECISION { 20 } else { precision },
            sign,
            alone,
        )
    };
    if kind.complex {
        let join = |(re, im): (String, String)| match alone {
            true if re == "0." => format!("{}j", im.trim_start_matches('+').trim_end_matches('.')),
            true => format!("({}{}j)", re.trim_end_matches('.'), im.trim_end_matches('.')),
            false => format!("{re}{:1$}", im.trim_end().to_string() + "j", im.len() + 1),
        };
        return part(|z| z.0, "").into_iter().zip(part(|z| z.1, "+")).map(join).collect();
    }
    if kind.scalar.is_float() {
        return part(|z| z.0, "")
            .into_iter()
            .map(|word| if alone && word.ends_with('.') { word + "0" } else { word })
            .collect();
    }
    let word = |value: &Value| match *value {
        Value::Integer(value) if kind.scalar != Scalar::Bool => value.to_string(),
        value if value.parts().0 == 0.0 => "False".into(),
        _ if alone => "True".into(),
        _ => " True".into(),
    };
    aligned(values.iter().map(word).collect())
}

fn aligned(words: Vec<String>) -> Vec<String> {
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words.into_iter().map(|word| format!("{word:>width$}")).collect()
}

/// The nearest number to `x` of those with the fewest digits that tell it from its type's others.
fn shortest(scalar: Scalar, x: f64) -> f64 {
    let same = |other: &f64| match scalar {
        Scalar::F16 => f16::from_f64(*other).to_f64() == x,
        Scalar::Bf16 => bf16::from_f64(*other).to_f64() == x,
        Scalar::F32 => f64::from(*other as f32) == x,
        _ => *other == x,
    };
    (0..17).filter_map(|digits| format!("{x:.digits$e}").parse().ok()).find(same).unwrap_or(x)
}

/// All in one notation, with their points aligned. `plus` is the sign of those that are not negative.
fn floats(scalar: Scalar, numbers: &[f64], precision: usize, plus: &str, alone: bool) -> Vec<String> {
    let magnitudes =
        || numbers.iter().filter(|x| x.is_finite() && **x != 0.0).map(|x| shortest(scalar, x.abs()));
    let least = magnitudes().fold(f64::INFINITY, f64::min);
    let most = magnitudes().fold(0.0, f64::max);
    let large = match scalar {
        Scalar::F64 if alone => 1e16,
        Scalar::F64 => 1e8,
        Scalar::F32 => 1e6,
        _ => 1e3,
    };
    let scientific = most >= large || least < 1e-4 || most / least > 1000.0;
    let digits_of = |x: f64, text: String| {
        let (number, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let sign = if x.is_sign_negative() { "" } else { plus };
        Digits {
            whole: format!("{sign}{whole}"),
            fraction: fraction.into(),
            exponent: exponent.parse().unwrap_or(0),
        }
    };
    let rounded = |x: f64, places: usize| {
        digits_of(x, if scientific { format!("{x:.places$e}") } else { format!("{x:.places$}") })
    };
    // The shortest form, rounded if it has more than `precision` digits after the point.
    let brief = |x: f64| {
        let nearest = shortest(scalar, x);
        let mut digits = digits_of(x, if scientific { format!("{nearest:e}") } else { nearest.to_string() });
        if digits.fraction.len() > precision {
            digits = rounded(x, precision);
            digits.fraction.truncate(digits.fraction.trim_end_matches('0').len());
        }
        digits
    };
    let finite: Vec<_> = numbers.iter().copied().filter(|x| x.is_finite()).map(brief).collect();
    let places = finite.iter().map(|digits| digits.fraction.len()).max().unwrap_or(0);
    let exponent_lens = finite.iter().map(|digits| digits.exponent.unsigned_abs().to_string().len());
    let width = exponent_lens.fold(2, usize::max) + 1;
    let word = |&x: &f64| match brief(x) {
        _ if x.is_nan() => format!("{plus}nan"),
        _ if x.is_infinite() => format!("{}inf", if x < 0.0 { "-" } else { plus }),
        Digits { whole, fraction, .. } if !scientific => format!("{whole}.{fraction:places$}"),
        Digits { whole, fraction, exponent } if alone && fraction.is_empty() => {
            format!("{whole}e{exponent:+0width$}")
        }
        digits => {
            let Digits { whole, fraction, exponent } =
                if digits.fraction.len() < places { rounded(x, places) } else { digits };
            format!("{whole}.{fraction}e{exponent:+0width$}")
        }
    };
    aligned(numbers.iter().map(word).collect())
}

/// A float as it is written, with its sign in the whole part.
struct Digits {
    whole: String,
    fraction: String,
    exponent: i32,
}
