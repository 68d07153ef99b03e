//! Damaged copies of all that the library parses give a result or an error, and never a panic.
//!
//! `FUZZ_CASES` and `FUZZ_SEED` choose how many and which.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernmill::array::{Archive, ArchiveWriter};
use kernmill::prelude::*;
use kernmill::{ErrorKind, Result};

use crate::{npy, npz};

/// What each format gives a meaning to, and numbers at the ends of each width.
const WORDS: &str = "0 1 -1 255 65535 65536 2147483648 4294967295 4294967296 18446744073709551615 1e99 ( ) [ ] { } < > , ; : \
    ' \" \\ / * /* */ // # . = \n \r\n \0 é \u{feff} True >c16 |b1 <f2 |O BF16 BOOL null .entry .param .b8 .align _ZN9 \
    @group(3) @binding(999) @size(4096) @align(1024) array<u32> atomic<i32> vec3f mat2x3f f16 override struct var<uniform> \
    #include __global__ const template union";

fn damage(rng: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut below = |end: usize| rng.next_u32() as usize % end;
    let (mut bytes, words) = (seeds[below(seeds.len())].clone(), Vec::from_iter(WORDS.split(' ')));
    for _ in 0..=below(3) {
        let start = below(bytes.len() + 1);
        let word = bytes[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let end = bytes.len().min(start + [0, 1, word, word, below(40)][below(5)]);
        let other = &seeds[below(seeds.len())];
        let new = match below(7) {
            0 => vec![],
            1 => Vec::from_iter((start..end).map(|_| below(256) as u8)),
            2 => vec![[0, 0x7f, 0xff][below(3)]; end - start],
            3 => Vec::from_iter(other.iter().copied().skip(below(other.len())).take(below(30))),
            4 => bytes[start..end].repeat(below(50)),
            _ => words[below(words.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// A slow parser gets one case in `rarity`.
fn fuzz(seeds: &[Vec<u8>], rarity: u64, parse: impl Fn(&[u8]) -> Result<()>) {
    let cases = kernmill_testkit::seeds(0..4000, "FUZZ_CASES", "FUZZ_SEED");
    seeds.iter().for_each(|seed| parse(seed).unwrap());
    let (mut rng, mut outcomes) = (Rng::new(cases.start, 0), [0; 2]);
    for _ in 0..(cases.end - cases.start) / rarity {
        let bytes = damage(&mut rng, seeds);
        let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| parse(&bytes))) else {
            panic!("on {}", bytes.escape_ascii());
        };
        outcomes[usize::from(outcome.is_err())] += 1;
    }
    println!("{} were read and {} refused", outcomes[0], outcomes[1]);
    assert!(outcomes.iter().all(|&count| count > 0), "the damage is too light or too heavy");
}

fn fuzz_text(seeds: &[&str], rarity: u64, parse: impl Fn(&str) -> Result<String>) {
    let seeds = Vec::from_iter(seeds.iter().map(|seed| seed.as_bytes().to_vec()));
    fuzz(&seeds, rarity, |bytes| parse(&String::from_utf8_lossy(bytes)).map(drop));
}

#[test]
fn arrays_in_files() -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, Device::open("cpu")?);
    let load = |bytes: &[u8]| {
        std::fs::write(folder.path().join("x"), bytes)?;
        let mut archive = Archive::open(folder.path().join("x"))?.limit(1 << 24);
        archive
            .names()
            .iter()
            .try_for_each(|name| archive.load_converting::<Complex<f32>>(&device, name)?.to_vec().map(drop))
    };
    let both = || {
        ArchiveWriter::new()
            .add("a", &device.array(&[1.5f32; 6], [2, 3]))
            .add("b", &device.array(&[true], []))
    };
    let mut seeds = vec![npy("'>i2'", "(2, 3)", &[1; 12]), npy("'<c8'", "()", &[1; 8])];
    fuzz(&seeds, 2, |member| load(&npz(member)));
    for (name, writer) in [("x.safetensors", both()), ("x.npz", both()), ("x.npz", both().compressed())] {
        writer.save(folder.path().join(name))?;
        seeds.push(std::fs::read(folder.path().join(name))?);
    }
    fuzz(&seeds, 1, load);

    // A header whose length is right lets the damage reach further.
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    fuzz(&["(2, 3)".into()], 4, |shape| load(&npy("'<u2'", &text(shape), &[1; 12])));
    fuzz(&["'<u2'".into()], 4, |ty| load(&npy(&text(ty), "(2, 3)", &[1; 12])));
    let index = r#"{"__metadata__":{"k":"v"},"x":{"dtype":"F16","shape":[2,3],"data_offsets":[0,12]}}"#;
    fuzz(&[index.into()], 2, |index| load(&crate::safetensors(&text(index), &[1; 12])));
    let packed = r#"{"x":{"dtype":"F4","shape":[8,3],"data_offsets":[0,12]}}"#;
    fuzz(&[packed.into()], 4, |index| load(&crate::safetensors(&text(index), &[1; 12])));
    fuzz(&[r#"{"metadata":{},"weight_map":{"a":"x.safetensors","b":"x.safetensors"}}"#.into()], 4, load);
    Ok(())
}

#[test]
fn wgsl() -> Result<()> {
    let source = "struct Body { at: vec3f, @size(16) id: u32, turn: mat2x2f, more: array<vec2u, 3> }
        struct List { count: atomic<u32>, bodies: array<Body> }
        @group(0) @binding(0) var<storage, read_write> list: List;
        @group(1) @binding(2) var<uniform> own: vec4f;
        override side: u32 = 8;
        var<workgroup> tile: array<f32, side * 2>;
        @compute @workgroup_size(side, 2) fn main() { tile[1] = own.x; list.bodies[0].at.x = tile[0]; }";
    let device = Device::open("cpu")?;
    fuzz_text(&[source], 2, |text| device.wgsl(text).check("main"));
    Ok(())
}

#[test]
fn ptx() -> Result<()> {
    let source =
        "// é\n.file 1 \"a/b\" /* .entry no */ .visible .entry _ZN3ops3addEPf(\n.param .u64 .ptr .align 4 x,
        .param .align 8 .b8 y[16], .param .f32 z) { ret; } .entry other() { ret; }";
    let device = Device::open("cpu")?;
    fuzz_text(&[source], 1, |text| device.ptx(text).check("ops::add"));
    Ok(())
}

#[test]
fn cuda_c() -> Result<()> {
    let source = "#include \"own.h\" // a comment, and (another
        /* __global__ void add(int) */ struct Pair { float a[2]; char b; };
        __global__ void add(const float (*rows)[4] /* in, é */, Pair pair, int n = (1 > 0)) {}";
    let device = Device::open("cpu")?;
    let check = |text: &str| device.cuda_c(text).header("own.h", "").check("add");
    match check(source) {
        Err(reason) if reason.kind() == ErrorKind::Unavailable => eprintln!("skipped: {reason}"),
        _ => fuzz_text(&[source], 100, check),
    }
    Ok(())
}

#[test]
fn names_of_devices() {
    fuzz_text(&["cpu:0", " Check "], 4, |name| Device::open(name).map(|device| device.to_string()));
}
