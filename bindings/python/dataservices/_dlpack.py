"""Sees an array on a GPU through DLPack, with NumPy's shapes and strides and no copy."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np

from ._native import Error

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_STREAM = 1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "u"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray(np.ndarray[Any, np.dtype[Any]]):
    """Its elements must never be read: the processor cannot."""

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on a GPU>"

    __str__ = __repr__


class _Loan:
    """The capsule is left unconsumed, so that it frees the tensor when this goes."""

    def __init__(self, name: str, capsule: object) -> None:
        self.capsule = capsule
        tensor = _open_capsule(capsule, b"dltensor").contents
        if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits < 8:
            raise Error(f"{name!r} has a type that cannot be stored, such as bfloat16")
        size = tensor.bits // 8
        strides = tensor.strides and [size * each for each in tensor.strides[: tensor.ndim]]
        self.__array_interface__ = {
            "version": 3,
            "data": ((tensor.data or 0) + tensor.byte_offset, False),
            "typestr": f"={_KINDS[tensor.code]}{size}",
            "shape": tuple(tensor.shape[: tensor.ndim]),
            "strides": tuple(strides) if strides else None,
        }


def on_device(name: str, value: Any) -> DeviceArray | None:
    """None unless the value is on an NVIDIA GPU."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return value if isinstance(value, DeviceArray) else None
    if value.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        return None
    return np.asarray(_Loan(name, value.__dlpack__(stream=_LEGACY_STREAM))).view(DeviceArray)
