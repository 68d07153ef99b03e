//! The order of contractions that takes the fewest multiplications.

use super::subscripts::{LabelLens, LabelSet};

/// For up to so many terms every order is tried. That takes 3ⁿ steps.
const MOST_FOR_SEARCH: usize = 9;

/// The numbers of the two `terms` to contract next, the lower first. There are at least two.
pub fn next_pair(terms: &[LabelSet], output: LabelSet, lens: &LabelLens) -> [usize; 2] {
    if terms.len() <= MOST_FOR_SEARCH {
        by_search(terms, output, lens)
    } else {
        greedily(terms, output, lens)
    }
}

/// How many combinations these labels have.
fn size(set: LabelSet, lens: &LabelLens) -> f64 {
    let mut size = 1.0;
    let mut rest = set;
    while rest != 0 {
        size *= lens[rest.trailing_zeros() as usize] as f64;
        rest &= rest - 1;
    }
    size
}

/// The cheapest way found to contract some of the terms into one.
#[derive(Clone, Copy)]
struct Plan {
    multiplications: f64,
    first_pair: Option<[usize; 2]>,
}

/// By dynamic programming over the subsets of the terms, each of which is a number with a bit for each.
fn by_search(terms: &[LabelSet], output: LabelSet, lens: &LabelLens) -> [usize; 2] {
    let all = (1usize << terms.len()) - 1;
    let labels =
        |subset: usize| (0..terms.len()).filter(|k| subset & 1 << k != 0).fold(0, |set, k| set | terms[k]);
    let kept = Vec::from_iter((0..=all).map(|subset| labels(subset) & (labels(all ^ subset) | output)));
    let mut plans = vec![Plan { multiplications: 0.0, first_pair: None }; all + 1];
    for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
        let parts = std::iter::successors(Some(subset), |part| Some((part - 1) & subset)).skip(1);
        let joined = |right: usize| {
            let left = subset ^ right;
            let own = size(kept[left] | kept[right], lens);
            let pair = [left, right].map(|term| term.trailing_zeros() as usize);
            Plan {
                multiplications: plans[left].multiplications + plans[right].multiplications + own,
                first_pair: plans[left].first_pair.or(plans[right].first_pair).or(Some(pair)),
            }
        };
        let candidates = parts.take_while(|&right| right > subset ^ right).map(joined);
        plans[subset] = candidates
            .min_by(|a, b| a.multiplications.total_cmp(&b.multiplications))
            .expect("it has two parts");
    }
    plans[all].first_pair.expect("there are two terms")
}

/// Of the pairs that share a label, the one whose product shrinks the operands most.
fn greedily(terms: &[LabelSet], output: LabelSet, lens: &LabelLens) -> [usize; 2] {
    let [_, twice, thrice] = terms.iter().fold([0; 3], |[once, twice, thrice], term| {
        [once | term, twice | once & term, thrice | twice & term]
    });
    let cost = |&[first, second]: &[usize; 2]| {
        let (a, b) = (terms[first], terms[second]);
        let kept = (a | b) & output | (a ^ b) & twice | a & b & thrice;
        (a & b == 0, size(kept, lens) - size(a, lens) - size(b, lens))
    };
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    pairs
        .min_by(|a, b| cost(a).partial_cmp(&cost(b)).unwrap_or(std::cmp::Ordering::Equal))
        .expect("there are two terms")
}
