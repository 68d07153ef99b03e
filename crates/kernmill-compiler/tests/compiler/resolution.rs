//! Telling whether a twin belongs to the function that the host calls.

use kernmill_lang::abi::resolution::belong_together;

#[test]
fn a_twin_is_told_by_its_name() {
    let is = |twin, host| belong_together(twin, host, None);
    assert!(is("a::größe::twin<fn() -> u8, a::B<u8>>", "a::größe<fn() -> u8, a::B<u8>>"));
    assert!(!is("a::library::f::twin", "a::f"));
    assert!(is("a::f", "a::f<u8>") && !is("a::library::f", "a::f"));
    assert!(is("<a::V<u8> as a::Shape>::area__in_kernels", "<a::V<u8> as a::Shape>::area"));
    assert!(!is("<a::V<u8> as a::Shape>::area__in_kernels", "a::V<u8>::area"));
    assert!(!is("<f32 as a::Mix>::midpoint__in_kernels", "core::f32::<impl f32>::midpoint"));

    let default = "<a::V as kernmill_lang::abi::operators::Default>::default__in_kernels";
    assert!(is(default, "<a::V as core::default::Default>::default"));
    assert!(!is(default, "a::V::default"));
    assert!(!is(default, "<core::option::Option<u8> as a::Own<core::cmp::Ordering>>::default"));

    let min = "kernmill_lang::std_twins::functions::min::twin<u8>";
    assert!(is(min, "core::cmp::min<u8>"));
    assert!(!is(min, "core::cmp::max<u8>") && !is(min, "a::min<u8>"));
}
