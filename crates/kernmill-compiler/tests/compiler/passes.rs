//! Each pass alone. A file of `passes/` is named for its pass, and has a kernel and then what that becomes.

use kernmill_compiler::analysis::ranges::{self, Relevance};
use kernmill_compiler::arguments::SharedBuffer;
use kernmill_compiler::ir::{self, IndirectCounts, Kernel, Pass};
use kernmill_compiler::passes::atomic_floats::AtomicFloats;
use kernmill_compiler::passes::faults::AfterFault;
use kernmill_compiler::passes::hot_arrays::HotArrays;
use kernmill_compiler::passes::lanes::LaneOrder;
use kernmill_compiler::passes::schedule::GpuGrid;
use kernmill_compiler::passes::simplify::SmallBranches;
use kernmill_compiler::passes::unroll::ShortLoops;
use kernmill_compiler::passes::*;
use kernmill_lang::math;

use crate::expected;

const DIVIDER: &str = "// becomes\n";

struct SixteenLanes;

impl vectorise::VectorUnit for SixteenLanes {
    fn lanes(&self) -> u32 {
        16
    }

    fn has_masks(&self) -> bool {
        true
    }

    fn has(&self, _: ir::Op, _: ir::Ty, _: ir::Ty, _: bool) -> bool {
        true
    }
}

fn run(pass: &str, mut kernel: Kernel) -> Kernel {
    let proofs = ranges::prove(&kernel, &Relevance::of(&kernel), None);
    match pass {
        "atomic_floats" | "atomic_sums" => return AtomicFloats::Missing.legalise(&kernel, false),
        "shuffle_words" => return shuffle_words::split(&kernel),
        "vector_atomics" => return vector_atomics::join(&kernel),
        "wide_cells" => return optimise(wide_cells::widen(kernel)),
        "confine" => return tidy(confine::confine(kernel)),
        "constant_division" => return constant_division::expand(kernel),
        "dead_fills" => return dead_fills::remove(&kernel).unwrap(),
        "offsets" => return offsets::separate(&kernel),
        "contract" => return contract::fuse(&kernel),
        "expand_math" => return optimise(expand_math::expand(&kernel, math::body, &|_| false).unwrap()),
        "faults" | "faults_that_stop" => return tidy(faults::lower(&kernel, 1, AfterFault::of(&kernel))),
        "hot_arrays" => {
            return HotArrays::of(&kernel).move_to_shared(Kernel { workgroup: [64, 1, 1], ..kernel });
        }
        "indirect" => {
            let counts = IndirectCounts { memory: kernel.memory_ids().last().unwrap(), len: 1 };
            return tidy(indirect::persist(kernel, counts));
        }
        "inline" => return inline::single_calls(kernel),
        "lanes" => return lanes::renumber(kernel, LaneOrder::Numbered { widest: 32 }, 1 << 14),
        "merge_calls" => return merge_calls::merge_to_save(kernel, 1),
        "narrow" => return optimise(narrow::narrow(&kernel, &proofs.widths)),
        "pairs" => return optimise(pairs::split(&kernel)),
        "promote" => return promote::promote(&kernel).unwrap(),
        "schedule" => {
            return schedule::onto_gpu(&kernel, GpuGrid { flat: true, folded: false, by_four: false });
        }
        "shared" => return tidy(shared::ZeroShared { on_gpu: false }.run(&kernel)),
        "simplify" | "threading" => return simplify::simplify(&kernel, SmallBranches::BecomeSelects),
        "unroll" | "unroll_rows" => {
            return tidy(unroll::partially(&kernel, ShortLoops::UnrollAndAlign).unwrap());
        }
        "version_loops" => return version_loops::version(kernel, AfterFault::RunOn),
        "combine" | "combine_fields" => combine::combine(
            &mut kernel,
            combine::VectorRules { buffers_are_aligned: true, loads_anywhere: false, has_eight_halves: true },
        ),
        "windows" => {
            return windows::Windows::of(&kernel, &[SharedBuffer { bindings: vec![0, 1] }])
                .merge(kernel)
                .unwrap();
        }
        "trials" => kernel = trials::remove(kernel),
        "sink" => sink::sink(&mut kernel),
        "overlap" => overlap::overlap(&mut kernel),
        "dead_code" => dead_code::remove(&mut kernel),
        "ranges" | "ranges_of_floats" | "ranges_in_every_thread" => {
            ranges::apply(&mut kernel, &proofs.settled)
        }
        "vectorise" => return vectorise::vectorise(&kernel, &SixteenLanes).kernel,
        "untangle" => untangle::untangle(&mut kernel.body),
        _ => panic!("there is no pass `{pass}`"),
    }
    kernel
}

#[test]
fn each_pass_makes_what_its_file_says() {
    let files =
        Vec::from_iter(expected::folder("passes").read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!files.is_empty());
    for path in files {
        let text = expected::read(&path).leak();
        let (input, _) = text.split_once(DIVIDER).unwrap();
        let kernel = ir::parse(input).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let output = run(path.file_stem().unwrap().to_str().unwrap(), kernel);
        expected::assert_file_has(&path, &format!("{input}{DIVIDER}{output}"));
    }
}
