"""Find and read a model's files, in a folder or on the Hugging Face hub."""

import json
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file

from errors import InputError

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # or it prints every retry


def find(model: str | Path, *filenames: str) -> Path:
    """The local path of the first of `filenames` that the model has."""
    for filename in filenames:
        if Path(model).is_dir():
            if Path(model, filename).is_file():
                return Path(model, filename)
            continue
        try:
            return Path(hf_hub_download(str(model), filename))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub's and its HTTP client's errors share no other base
            raise InputError(
                f"{model}: not a folder, and cannot be downloaded from huggingface.co "
                f"({type(error).__name__}); check the name and the network, or give a folder"
            ) from error
    raise InputError(f"{model}: has no {' or '.join(filenames)}")


def read_config(model: str | Path) -> dict[str, Any]:
    path = find(model, "config.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a JSON object ({error})") from error


def read_weights(model: str | Path) -> dict[str, torch.Tensor]:
    path = find(model, "model.safetensors", "pytorch_model.bin")
    try:
        if path.suffix == ".bin":
            return torch.load(path, map_location="cpu", weights_only=True)
        return load_file(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: damaged, or not a file of weights") from error
