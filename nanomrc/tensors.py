"""Files of tensors: weights, and the state of a run. Ours carry a checksum."""

import json
import zlib
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.torch_version import TorchVersion

from nanomrc.errors import InputError, is_out_of_memory
from nanomrc.files import write_bytes

# What the three libraries raise for a file that is not whole.
DAMAGE = (
    SafetensorError,
    UnpicklingError,
    BadZipFile,
    zlib.error,
    ValueError,
    RuntimeError,
    EOFError,
)


def checksum(tensors: dict[str, Tensor]) -> str:
    crc = 0
    for name in sorted(tensors):
        as_bytes = tensors[name].cpu().reshape(-1).view(torch.uint8)
        crc = zlib.crc32(as_bytes.numpy().data, crc)
    return str(crc)


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Not by `save_file`, whose files only their owner may read."""
    crc = checksum(tensors)
    content = save(tensors, {"crc32": crc, "format": "pt"})
    first = b'"crc32":"%s"' % crc.encode()
    second = b'"format":"pt"'
    if second + b"," + first in content[:200]:  # their order is random; equal weights, equal files
        content = content.replace(second + b"," + first, first + b"," + second, 1)
    write_bytes(path, content)


def write_nested(path: Path, value: dict[str, Any]) -> None:
    """Safetensors holds only tensors, so the rest goes in as one more: the bytes of its JSON."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor
        return {"tensor": name}

    text = bytearray(json.dumps(value, default=set_aside).encode())
    write_tensors(path, tensors | {"json": torch.frombuffer(text, dtype=torch.uint8)})


def read_tensors(path: Path) -> dict[str, Tensor]:
    """No kind of file can run code: a pickle that holds more than tensors is refused."""
    if path.suffix == ".bin" and TorchVersion(torch.__version__) < "2.10":
        raise InputError(
            f"{path}: a .bin file can run code in torch {torch.__version__} (CVE-2026-24747); "
            "upgrade to torch 2.10, or use a model that has model.safetensors"
        )
    try:
        if path.suffix == ".npz":  # a zip file, which has a checksum of its own
            with np.load(path, allow_pickle=False) as arrays:
                return {name: torch.from_numpy(array) for name, array in arrays.items()}
        if path.suffix == ".bin":
            return torch.load(path, map_location="cpu", weights_only=True)
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}
            crc = (file.metadata() or {}).get("crc32")
    except DAMAGE as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path}: damaged (cut short?), or not a file of weights") from error
    if crc and crc != checksum(tensors):
        raise InputError(f"{path}: damaged; its content has changed since it was saved")
    return tensors


def read_nested(path: Path) -> dict[str, Any]:
    tensors = read_tensors(path)

    def put_back(value: dict[str, Any]) -> Any:
        if value.keys() == {"tensor"}:
            return tensors[value["tensor"]].clone()  # or the file stays open, and mapped
        return {int(key) if key.isdigit() else key: item for key, item in value.items()}

    try:
        return json.loads(tensors["json"].numpy().tobytes(), object_hook=put_back)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not the state of a run") from error
