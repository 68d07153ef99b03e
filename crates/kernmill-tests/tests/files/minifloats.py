"""Writes minifloats.safetensors: every code of each small float, and the `f32`s that ml_dtypes makes of them."""

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = {
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F4": ml_dtypes.float4_e2m1fn,
}

index, data = {}, b""
for dtype, python_type in TYPES.items():
    codes = np.arange(16 if dtype == "F4" else 256, dtype=np.uint8)
    # PyTorch's `float4_e2m1fn_x2` has the first of two in the low bits.
    packed = codes[0::2] | codes[1::2] << 4 if dtype == "F4" else codes
    values = codes.view(python_type).astype("<f4")
    for name, stored_type, array in [(dtype, dtype, packed), (f"{dtype} as f32", "F32", values)]:
        offsets = [len(data), len(data) + array.nbytes]
        index[name] = {"dtype": stored_type, "shape": [2, len(codes) // 2], "data_offsets": offsets}
        data += array.tobytes()
header = json.dumps(index).encode()
Path(__file__).with_suffix(".safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
