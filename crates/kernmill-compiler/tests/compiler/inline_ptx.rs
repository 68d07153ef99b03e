//! How inline PTX meets the variables around it.

use kernmill_compiler::ir::*;
use kernmill_compiler::target::ptx;

/// `let before = total; change(&mut total); total = inline(before);`
#[test]
fn an_output_starts_from_its_seed_even_if_a_call_has_changed_its_variable() {
    static POSITION: Position = Position { file: "test", line: 1, column: 1 };
    let mut b = IrBuilder::new(Kernel::new("k", &POSITION));
    let total = b.var(Ty::U32);
    b.kernel.var_names[total.index()] = Some("total");
    let body = b.body(|b| {
        let one = b.u32(1);
        b.set(total, one);
        b.push(Stmt::Return(vec![]));
    });
    let id = FunctionId(0);
    let change = Function {
        id,
        name: "change",
        position: &POSITION,
        is_never_inlined: true,
        parameters: vec![],
        body,
    };
    b.push(Stmt::Define(Box::new(change)));

    let before = b.get(total);
    b.name(before, "before");
    b.push(Stmt::Call(Box::new(Call { function: id, arguments: vec![], results: vec![] })));
    let output = b.result(Ty::U32);
    b.push(Stmt::Inline(Box::new(Inline {
        kind: InlineKind::Instructions,
        text: [Piece::Text("// leaves its output as it is".into())].into(),
        inputs: vec![],
        seeds: vec![before],
        outputs: vec![output],
        access: None,
        position: &POSITION,
    })));
    b.set(total, output);

    let text = ptx::emit(&b.finish()).text;
    let (_, after_the_call) = text.split_once("call ").unwrap();
    assert!(after_the_call.contains(&format!("mov.b32 %total_x0, %before_{};", before.0)), "{text}");
}
