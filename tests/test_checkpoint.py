import json
import shutil

import pytest
import torch
from conftest import ALIKE, CPU, new_reader
from safetensors.torch import load_file, save_file

from data import Batch
from nanomrc import checkpoint
from nanomrc.checkpoint import new_layout
from nanomrc.cli import HEADS
from nanomrc.errors import InputError


@pytest.mark.parametrize("head", HEADS)
def test_a_checkpoint_reloads_to_the_same_logits(tiny, tok, tmp_path, head):
    reader, layout = new_reader(tiny, head), new_layout(tok, head, 32)
    for parameter in reader.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    checkpoint.save(tmp_path, reader, layout, "teacher", "evidence")
    saved = checkpoint.Saved(tmp_path)
    loaded, loaded_layout = saved.reader(), saved.layout
    assert (saved.system, saved.reads) == ("teacher", "evidence")
    before = reader(Batch([layout(q) for q in ALIKE], CPU))[0]
    assert torch.equal(loaded(Batch([loaded_layout(q) for q in ALIKE], CPU))[0], before)


def test_a_newer_format_a_damaged_file_and_a_bare_encoder_are_refused(tiny, tok, tmp_path):
    checkpoint.save(tmp_path, new_reader(tiny, "duma"), new_layout(tok, "duma", 32), "x", "passage")
    weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match="model.safetensors: damaged"):
        checkpoint.Saved(tmp_path).reader()
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        checkpoint.Saved(tmp_path).reader()
    with pytest.raises(InputError, match="neither a run folder"):
        checkpoint.Saved(tiny)


def test_format_1_is_read_and_its_tensors_keep_their_names(tiny, tmp_path):
    published = load_file(tiny / "model.safetensors")
    weights = {name: tensor for name, tensor in published.items() if name.startswith("albert.")}
    weights |= {"classifier.weight": torch.randn(1, 32), "classifier.bias": torch.randn(1)}
    config = json.loads((tiny / "config.json").read_text())
    config |= dict(format_version=1, system="multitask", head="cls", reads="passage", max_len=64)
    old = shutil.copytree(tiny, tmp_path / "old")
    save_file(weights, old / "model.safetensors")
    (old / "config.json").write_text(json.dumps(config))

    saved = checkpoint.Saved(old)
    checkpoint.save(tmp_path / "new", saved.reader(), saved.layout, saved.system, saved.reads)
    again = load_file(tmp_path / "new" / "model.safetensors")
    assert again.keys() == weights.keys()
    assert all(torch.equal(again[name], weights[name]) for name in weights)
