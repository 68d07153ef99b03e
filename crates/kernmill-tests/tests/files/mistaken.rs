//! Files that people take for a checkpoint get a message that says what they are.

use kernmill::ErrorKind::InvalidArgument;
use kernmill::Result;
use kernmill::array::Archive;
use kernmill_testkit::fails;

use crate::{load, safetensors, zip};

#[test]
fn each_is_named_with_what_to_do() -> Result<()> {
    let folder = tempfile::tempdir()?;
    // Python pickles PyTorch's magic number so.
    let old_pytorch = [b"\x80\x02\x8a\x0a", &0x1950a86a20f9469cfc6c_u128.to_le_bytes()[..10], b"."].concat();
    let files: [(&str, &[u8], [&str; 2]); 14] = [
        ("model.pt", &zip("model/data.pkl", b"\x80\x02}."), ["PyTorch checkpoint", "save_file"]),
        ("pytorch_model.bin", &old_pytorch, ["PyTorch checkpoint", "save_file"]),
        ("traced.pt", &zip("traced/constants.pkl", b""), ["TorchScript", "torch.jit.load"]),
        ("model.pkl", b"\x80\x04}\x94.", ["Python pickle", "numpy.savez"]),
        ("model.keras", &zip("model.weights.h5", b""), ["Keras", "numpy.savez"]),
        ("model.zip", &zip("model.safetensors", b""), ["zip file", "unpack"]),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", ["Git LFS", "git lfs pull"]),
        ("model.safetensors", b"\n<!DOCTYPE html>\n<html>", ["web page", "download"]),
        ("model.safetensors", b"Entry not found\n", ["text", "`Entry not found`"]),
        ("config.json", br#"{"meta":{"layers":2}}"#, ["no `weight_map`", "index.json"]),
        // With 123 arrays, it has a brace where a safetensors file has its first.
        ("model.gguf", b"GGUF\x03\0\0\0\x7b\0\0\0", ["GGUF", "safetensors"]),
        ("tf_model.h5", b"\x89HDF\r\n\x1a\n\0", ["HDF5", "h5py"]),
        ("model.onnx", b"\x08\x07\x12\x07pytorch", ["ONNX", "safetensors"]),
        ("x.npy.gz", b"\x1f\x8b\x08\0", ["gzip", "unpack"]),
    ];
    for (name, bytes, [what, advice]) in files {
        std::fs::write(folder.path().join(name), bytes)?;
        fails(Archive::open(folder.path().join(name)), InvalidArgument, &[name, what, advice]);
    }
    Ok(())
}

#[test]
fn a_safetensors_file_whose_length_looks_like_a_signature_loads() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let index = r#"{"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
    for start in [b"{\0", b"\x80\x02", b" {", b"PK"] {
        let padded = format!("{index:0$}", u16::from_le_bytes(*start).into());
        assert_eq!(load(folder.path(), &safetensors(&padded, &1.5f32.to_le_bytes()))?, [1.5]);
    }
    Ok(())
}
