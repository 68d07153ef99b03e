"""Sends a tensor through the `dlpack` example and back: PyTorch's on CUDA if it can, or else NumPy's."""

import ctypes
import importlib.util
import os
import sys
from typing import Any

FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"

python = ctypes.pythonapi
python.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
python.PyCapsule_New.restype = ctypes.py_object


class Squared:
    """What `from_dlpack` takes: the library's answer to a tensor."""

    def __init__(self, library: ctypes.CDLL, tensor: Any) -> None:
        capsule = tensor.__dlpack__(max_version=(1, 0))
        managed = python.PyCapsule_GetPointer(capsule, FRESH)
        python.PyCapsule_SetName(capsule, USED)
        self.device: tuple[int, int] = tensor.__dlpack_device__()
        self.managed = library.square_in_place(managed)
        if not self.managed:
            sys.exit("the library refused the tensor")

    def __dlpack__(self, **_: object) -> object:
        return python.PyCapsule_New(self.managed, FRESH, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def main() -> None:
    library = ctypes.CDLL(os.path.abspath(sys.argv[1]))
    library.square_in_place.argtypes = [ctypes.c_void_p]
    library.square_in_place.restype = ctypes.c_void_p

    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch and torch.cuda.is_available():
        os.environ["KERNMILL_DEVICE"] = "cuda"
        peer, sent = torch, torch.randn(1001, 333, device="cuda")[1:]
        address = torch.Tensor.data_ptr
    else:
        os.environ["KERNMILL_DEVICE"] = "cpu"
        peer = importlib.import_module("numpy")
        sent = peer.random.default_rng(0).standard_normal((1001, 333), dtype="float32")[1:]

        def address(array: Any) -> int:
            return int(array.ctypes.data)

    expected, pointer = sent * sent, address(sent)
    back = peer.from_dlpack(Squared(library, sent))
    del sent
    if address(back) != pointer or back.shape != expected.shape or not (back == expected).all():
        sys.exit("the tensor came back wrong, or as a copy")
    print(f"{peer.__name__} on {os.environ['KERNMILL_DEVICE']}: squared in place at {pointer:#x}")


if __name__ == "__main__":
    main()
