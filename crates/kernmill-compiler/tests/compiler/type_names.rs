//! What is read from the names of types, as rustc spells them.

use kernmill_lang::abi::type_name::TypeName;

#[test]
fn a_twin_is_told_by_its_name() {
    let is = |twin, host| TypeName(twin).is_twin_of(TypeName(host), None);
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

#[test]
fn references_are_counted() {
    assert_eq!(TypeName::of::<&mut &[&u8]>().references(), 2);
    assert_eq!(TypeName::of::<Option<&u8>>().references(), 0);
    assert!(TypeName::of::<&mut &u8>().is_mutable_reference());
    assert!(!TypeName::of::<&&mut u8>().is_mutable_reference());
}

#[test]
fn a_constructor_names_what_it_makes() {
    struct Meters<T>(T);
    let meters = TypeName(std::any::type_name_of_val(&Meters::<fn() -> u8>));
    let some = TypeName(std::any::type_name_of_val(&Some::<u8>));
    assert_eq!((meters.constructed(), some.constructed()), (Some("Meters"), Some("Some")));
    assert!(meters.constructs_struct(TypeName::of::<Meters<fn() -> u8>>()));
    assert!(!some.constructs_struct(TypeName::of::<Option<u8>>()));
    assert_eq!(TypeName::of::<Meters<Option<u8>>>().short(), "Meters");
}
