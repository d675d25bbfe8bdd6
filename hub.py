"""Find and read a model's files, in a folder or on the Hugging Face hub."""

import json
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file

from errors import InputError, is_out_of_memory

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or it prints every retry


def look_for(model: str | Path, filename: str) -> Path | None:
    """The file's local path, or None if the model has no such file, or it is out of reach."""
    if Path(model).is_dir():
        return Path(model, filename) if Path(model, filename).is_file() else None
    try:
        return Path(hf_hub_download(str(model), filename))
    except EntryNotFoundError:  # offline, or behind a mirror, the two cannot be told apart
        return None
    except Exception as error:  # the hub's and its HTTP client's errors share no other base
        raise no_download(model, type(error).__name__) from error


def find(model: str | Path, *filenames: str) -> Path:
    """The local path of the first of `filenames` that the model has."""
    for filename in filenames:
        if path := look_for(model, filename):
            return path
    if Path(model).is_dir():
        raise InputError(f"{model}: has no {' or '.join(filenames)}")
    raise no_download(model, f"got no {' or '.join(filenames)}")


def no_download(model: str | Path, cause: str) -> InputError:
    return InputError(
        f"{model}: not a folder, and cannot be downloaded from huggingface.co ({cause}); "
        "check the name and the network, or give a folder"
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a JSON object ({error})") from error


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Neither kind of file can run code: a pickle that holds more than tensors is refused."""
    try:
        if path.suffix == ".bin":
            return torch.load(path, map_location="cpu", weights_only=True)
        return load_file(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path}: damaged (cut short?), or not a file of weights") from error


def read_config(model: str | Path) -> dict[str, Any]:
    return read_json(find(model, "config.json"))


def find_weights(model: str | Path) -> Path:
    return find(model, "model.safetensors", "pytorch_model.bin")


def read_weights(model: str | Path) -> dict[str, torch.Tensor]:
    return read_tensors(find_weights(model))


def read_encoder(model: str | Path, kind: str) -> dict[str, torch.Tensor]:
    """The encoder's tensors, without the heads of pre-training, and named as files are today."""
    found = read_weights(model)
    prefix = f"{kind}." if any(name.startswith(f"{kind}.") for name in found) else ""
    return {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): tensor
        for name, tensor in found.items()
        if name.startswith(prefix) and not name.endswith(".position_ids")  # just 0, 1, 2, …
    }
