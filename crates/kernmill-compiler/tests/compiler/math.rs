//! What the table of float functions inlines to.

use kernmill::ir::{self, Builder, Kernel, Op, Position, Space, Ty};
use kernmill::lang::description::Callee;
use kernmill::math::{ROWS, callee, derivatives};
use kernmill::{lower, passes};

/// A kernel that stores the function of its arguments, with the function inlined.
fn inlined(name: &'static str, ty: Ty) -> Kernel {
    static POSITION: Position = Position { file: file!(), line: line!(), column: 1 };
    let mut b = Builder::new(Kernel {
        name,
        position: &POSITION,
        index_ty: Ty::U32,
        workgroup: [1; 3],
        cooperates: None,
        units: Default::default(),
        argument_words: 8,
        buffers: 1,
        values: vec![],
        vars: vec![],
        memories: vec![],
        reports: vec![],
        labels: 0,
        body: vec![],
    });
    let Some(Callee::Function(function)) = callee(name, ty) else { panic!("`{name}` has no body") };
    let operands = [b.param(ty, 0), b.param(if name == "powi" { Ty::I32 } else { ty }, 2)];
    let result = lower::scalar_function(&mut b, function, &operands)
        .unwrap_or_else(|refusal| panic!("{name} of {ty:?}: {refusal:?}"))
        .expect("the function returns");
    let (out, at) = (b.memory(Space::Buffer { word: 4, binding: 0, writable: true }, 0), b.index(0));
    let access = b.access(out, b.ty(result).bits() as u8 / 8, at);
    b.store(access, result);
    passes::optimise(b.finish())
}

#[test]
fn every_function_inlines_to_valid_instructions() {
    for &(name, ty) in ROWS {
        let kernel = inlined(name, ty);
        assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        assert!(kernel.reports.is_empty(), "{name} can fault");
        for (def, _) in kernel.values.iter().zip(kernel.mentioned()).filter(|&(_, mentioned)| mentioned) {
            // Every GPU has the fast functions as instructions.
            let nested = matches!(def.op, Op::Math(inner, ..) if !inner.starts_with("fast::"));
            assert!(!nested, "{name} of {ty:?} uses {:?}", def.op);
            assert!(def.ty.bits() <= ty.bits(), "{name} of {ty:?} uses {:?}", def.ty);
        }
    }
}

#[test]
fn common_functions_inline_without_branches() {
    for name in ["exp", "exp2", "exp_m1", "ln", "log2", "tanh", "near_sin", "near_cos"] {
        for ty in [Ty::F32, Ty::F64] {
            let kernel = inlined(name, ty);
            assert!(!ir::contains(&kernel.body, &|stmt| stmt.bodies().next().is_some()), "{kernel}");
        }
    }
}

#[test]
fn every_function_of_floats_has_a_derivative_or_is_a_step() {
    let is_inner = |name: &str| name.ends_with("f16") || name.starts_with("near_");
    for &(name, ty) in ROWS.iter().filter(|(name, _)| !is_inner(name)) {
        assert_ne!(
            derivatives::derivative(name, ty, 0).is_some(),
            derivatives::STEPS.contains(&name),
            "{name}"
        );
    }
}
