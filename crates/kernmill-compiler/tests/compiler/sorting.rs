//! The compiler's own small sort.

use kernmill_compiler::sorting::sort_by_key;

#[test]
fn every_short_list_sorts_as_by_std() {
    for len in 0..=6 {
        for code in 0..6u32.pow(len) {
            let mut items = Vec::from_iter((0..len).map(|place| (code / 6u32.pow(place) % 6, place)));
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            sort_by_key(&mut items, |item| item.0);
            assert_eq!(items, expected);
        }
    }
}
