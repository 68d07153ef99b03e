//! What the table of float functions inlines to.

use kernmill_compiler::ir::{self, IrBuilder, Kernel, Math, Op, Position, Space, Ty};
use kernmill_compiler::target::wgsl;
use kernmill_compiler::{lower, passes};
use kernmill_lang::math::{ROWS, body, body_without_f64};

/// A kernel that stores the function of its arguments, with the function inlined.
fn inlined(name: Math, ty: Ty) -> Kernel {
    static POSITION: Position = Position { file: file!(), line: line!(), column: 1 };
    let mut b = IrBuilder::new(Kernel { argument_words: 8, buffers: 1, ..Kernel::new("math", &POSITION) });
    let function = body(name, ty.scalar()).expect("it has a body");
    let operands = [b.param(ty, 0), b.param(if name == Math::Powi { Ty::I32 } else { ty }, 2)];
    let result = lower::scalar_function(&mut b, function, &operands)
        .unwrap_or_else(|refusal| panic!("{name:?} of {ty:?}: {refusal:?}"))
        .expect("the function returns");
    let out = b.memory(Space::Buffer { word: 4, binding: 0, writable: true }, 0);
    let at = b.index(0);
    let access = b.access(out, b.ty(result).bits() as u8 / 8, at);
    b.store(access, result);
    passes::optimise(b.finish())
}

#[test]
fn every_function_inlines_to_valid_instructions() {
    for &(name, scalar) in ROWS {
        let ty = [Ty::U32, Ty::F32, Ty::F64].into_iter().find(|ty| ty.scalar() == scalar).unwrap();
        let kernel = inlined(name, ty);
        assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        assert!(kernel.reports.is_empty(), "{name:?} can fault");
        for (def, _) in kernel.values.iter().zip(kernel.mentioned()).filter(|&(_, mentioned)| mentioned) {
            // Every GPU has the fast functions as instructions.
            let nested = matches!(def.op, Op::Math(inner, ..) if !wgsl::has_function(inner));
            assert!(!nested, "{name:?} of {ty:?} uses {:?}", def.op);
            assert!(def.ty.bits() <= ty.bits(), "{name:?} of {ty:?} uses {:?}", def.ty);
        }
    }
}

#[test]
fn a_browsers_library_leaves_only_the_f64_functions_for_the_device_to_refuse() {
    let text = "kernel k
v0: F32 = math Exp(word22 F32, word22 F32)
v1: F64 = math Exp(word24 F64, word24 F64)";
    let kernel =
        passes::expand_math::expand(&ir::parse(text).unwrap(), body_without_f64, &|_| false).unwrap();
    assert!(kernel.mentions(|def| matches!(def.op, Op::Math(..)) && def.ty == Ty::F64));
    assert!(!kernel.mentions(|def| matches!(def.op, Op::Math(..)) && def.ty == Ty::F32));
}

#[test]
fn common_functions_inline_without_branches() {
    for name in
        [Math::Exp, Math::Exp2, Math::ExpM1, Math::Ln, Math::Log2, Math::Tanh, Math::NearSin, Math::NearCos]
    {
        for ty in [Ty::F32, Ty::F64] {
            let kernel = inlined(name, ty);
            assert!(!ir::contains(&kernel.body, &|stmt| stmt.bodies().next().is_some()), "{kernel}");
        }
    }
}
