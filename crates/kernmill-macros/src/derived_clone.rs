//! Whether a type's `Clone` is derived. A derive is not shown its neighbours, and no trait tells, so this reads the
//! attributes in the source file. When it cannot, the answer is no.

use proc_macro::Span;

/// For the item whose derive is being expanded.
pub fn is_derived() -> bool {
    attributes(Span::call_site()).is_some_and(|text| {
        let text: String = text.split_whitespace().collect();
        let lists = text.split("#[derive(").skip(1).filter_map(|rest| rest.split(')').next());
        lists.flat_map(|list| list.split(',')).any(|path| path.rsplit("::").next() == Some("Clone"))
    })
}

/// The text around `derive`, from the end of the item before to the fields of this one, without comments.
fn attributes(derive: Span) -> Option<String> {
    let source = std::fs::read_to_string(derive.local_file()?).ok()?;
    let lines: Vec<_> = source.lines().map(|line| line.split("//").next().unwrap_or(line)).collect();
    let (above, rest) = lines.split_at_checked(derive.line().checked_sub(1)?)?;
    let (own, below) = rest.split_first()?;
    let (left, right) = own.split_at(own.char_indices().nth(derive.column().checked_sub(1)?)?.0);
    let before = above.join("\n") + "\n" + left;
    let after = right.to_string() + "\n" + &below.join("\n");
    Some([before.rsplit([';', '{', '}']).next()?, after.split([';', '{', '}']).next()?].concat())
}
