//! Reading subscripts such as `"...ij,jk->...ik"`.

use crate::array::build::handle::MOST_AXES;

/// The axes that `...` stands for have the first labels, and end at [`MOST_AXES`]. The letters follow in alphabetical order.
pub type Label = usize;
/// A bit for each label.
pub type LabelSet = u64;
/// The length of each label's axes.
pub type LabelLens = [usize; MOST_AXES + LETTERS.len()];

const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// As in NumPy.
const MOST_OPERANDS: usize = 64;

pub fn set_of(labels: &[Label]) -> LabelSet {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

pub struct Subscripts {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    pub lens: LabelLens,
}

impl Subscripts {
    /// For operands of these `shapes`.
    pub fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self, String> {
        let text = text.replace(' ', "");
        let (inputs, output) =
            text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
        let inputs = Vec::from_iter(inputs.split(','));
        if inputs.len() != shapes.len() {
            return Err(format!(
                "there are subscripts for {} operands, and {} were given",
                inputs.len(),
                shapes.len()
            ));
        } else if shapes.len() > MOST_OPERANDS {
            return Err(format!("the operands are beyond the limit of {MOST_OPERANDS}"));
        }
        let of_operand = |(text, shape): (&str, &&[usize])| {
            let spare = shape.len().saturating_sub(text.replace("...", "").len());
            match labels(text, spare)? {
                labels if labels.len() == shape.len() => Ok(labels),
                _ => Err(format!("`{text}` does not name the axes of {shape:?}")),
            }
        };
        let inputs = inputs.into_iter().zip(shapes).map(of_operand).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { output: output_labels(output, &inputs.concat())?, lens: lens(&inputs, shapes)?, inputs })
    }
}

/// A `...` in the `text` stands for so many `spare` axes.
fn labels(text: &str, spare: usize) -> Result<Vec<Label>, String> {
    let letters = |part: &str| -> Result<Vec<_>, _> {
        let label = |letter| LETTERS.find(letter).map(|number| MOST_AXES + number);
        part.chars()
            .map(|letter| label(letter).ok_or(format!("`{letter}` is not a letter, or part of one `...`")))
            .collect()
    };
    match text.split_once("...") {
        Some((before, after)) => {
            Ok([letters(before)?, (MOST_AXES - spare..MOST_AXES).collect(), letters(after)?].concat())
        }
        None => letters(text),
    }
}

fn name(label: Label) -> &'static str {
    label.checked_sub(MOST_AXES).map_or("...", |letter| &LETTERS[letter..=letter])
}

/// Without a `text`, they are `...` and then the letters that are `used` once.
fn output_labels(text: Option<&str>, used: &[Label]) -> Result<Vec<Label>, String> {
    let count = |labels: &[Label], label| labels.iter().filter(|&&other| other == label).count();
    let spare = (0..MOST_AXES).filter(|label| used.contains(label)).count();
    let Some(text) = text else {
        let letters = (MOST_AXES..MOST_AXES + LETTERS.len()).filter(|&label| count(used, label) == 1);
        return Ok((MOST_AXES - spare..MOST_AXES).chain(letters).collect());
    };
    let output = labels(text, spare)?;
    match output.iter().find(|&&label| count(&output, label) > 1 || !used.contains(&label)) {
        Some(&label) => {
            Err(format!("the result's `{}` must be there once, and in some operand", name(label)))
        }
        None if spare > 0 && !text.contains("...") => {
            Err("the result must have `...`, since an operand has".into())
        }
        None => Ok(output),
    }
}

/// A length of 1 broadcasts to another operand's.
fn lens(inputs: &[Vec<Label>], shapes: &[&[usize]]) -> Result<LabelLens, String> {
    let mut lens = [1; _];
    for (labels, shape) in inputs.iter().zip(shapes) {
        for (axis, (&label, &len)) in labels.iter().zip(*shape).enumerate() {
            let earlier = labels[..axis].iter().position(|&other| other == label).map(|other| shape[other]);
            let known = earlier.or(Some(lens[label]).filter(|&known| known != 1 && len != 1));
            if let Some(known) = known.filter(|&known| known != len) {
                return Err(format!("`{}` has the lengths {known} and {len}", name(label)));
            }
            lens[label] = if len == 1 { lens[label] } else { len };
        }
    }
    Ok(lens)
}
