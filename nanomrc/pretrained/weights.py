"""A model's weights: whole, in shards, or as their difference from another model's."""

from pathlib import Path

from torch import Tensor

from nanomrc.errors import InputError
from nanomrc.files import read_json
from nanomrc.pretrained import hub
from nanomrc.tensors import checksum, read_tensors

DIFFERENCE = "difference.npz"  # tools/pack.py writes it


def find(model: str | Path) -> list[Path]:
    """One file, or the shards that an index names."""
    if "base" in hub.config_of(model):
        return [hub.find(model, DIFFERENCE)]
    names = ["model.safetensors", "pytorch_model.bin"]
    path = hub.find(model, *names, *(f"{name}.index.json" for name in names))
    if path.name in names:
        return [path]
    shards = set(read_json(path).get("weight_map", {}).values())
    return [hub.find(model, Path(shard).name) for shard in sorted(shards)]


def read(model: str | Path) -> dict[str, Tensor]:
    """Named as files are today. Older ones also hold position_ids, which is just 0, 1, 2, …"""
    found = {}
    for path in find(model):
        for name, tensor in read_tensors(path).items():
            name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
            if not name.endswith(".position_ids"):
                found[name] = tensor
    base = hub.config_of(model).get("base")
    return added_to(base, found, model) if base else found


def added_to(base: dict, difference: dict[str, Tensor], model: str | Path) -> dict[str, Tensor]:
    """Each tensor is the base's, if it has one, plus whole steps of a size for each row."""
    start = {name: tensor for name, tensor in read(base["model"]).items() if name in difference}
    if checksum(start) != base["weights"]:
        raise InputError(f"{model}: was trained from other weights than {base['model']} has now")
    return {
        name: start.get(name, 0) + steps * difference[f"{name}.step"]
        for name, steps in difference.items()
        if not name.endswith(".step")
    }


def read_encoder(model: str | Path, kind: str) -> dict[str, Tensor]:
    """The encoder's tensors, without any head's."""
    found = read(model)
    prefix = f"{kind}." if any(name.startswith(f"{kind}.") for name in found) else ""
    return {name.removeprefix(prefix): t for name, t in found.items() if name.startswith(prefix)}


def copy(found: dict[str, Tensor], ours: dict[str, Tensor], source: str | Path) -> None:
    """Fill each of our tensors from the one of its name. None may be missing, or left over."""
    for name, tensor in ours.items():
        if name not in found:
            raise InputError(f"{source}: the tensor {name} is missing")
        if found[name].shape != tensor.shape:
            shapes = f"{list(found[name].shape)}, not {list(tensor.shape)}"
            raise InputError(f"{source}: the tensor {name} has shape {shapes}")
        tensor.copy_(found[name])
    unknown = found.keys() - ours.keys()
    if unknown:
        raise InputError(f"{source}: unknown encoder tensor {min(unknown)}")
