from pathlib import Path

import pytest
import torch

from nanomrc import files, tensors
from nanomrc.errors import InputError


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_bytes(path := tmp_path / "a", b"old")
    with pytest.raises(OSError, match="disk full"), files.replacing(path) as partial:
        partial.write_bytes(b"ne")
        raise OSError("disk full")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_rename_that_is_refused_for_a_moment_is_tried_again(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [1, 1]

    def busy(path, target):
        if refusals and refusals.pop():
            raise PermissionError
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", busy)
    files.write_bytes(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_weights_are_as_readable_as_any_file_and_repeat_to_the_byte(tmp_path):
    (tmp_path / "plain").touch()
    for i in range(9):
        tensors.write_tensors(
            tmp_path / f"{i}.safetensors", {"a": torch.ones(9), "b": torch.tensor(1)}
        )
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    assert len({file.read_bytes() for file in tmp_path.glob("*.safetensors")}) == 1


def test_a_zeroed_block_is_noticed(tmp_path):
    tensors.write_tensors(path := tmp_path / "a.safetensors", {"a": torch.ones(999)})
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match="a.safetensors: damaged"):
        tensors.read_tensors(path)


def test_an_older_torch_refuses_a_bin_file_but_reads_safetensors(tmp_path, monkeypatch):
    torch.save({"a": torch.ones(1)}, tmp_path / "a.bin")
    tensors.write_tensors(tmp_path / "a.safetensors", {"a": torch.ones(1)})
    monkeypatch.setattr(torch, "__version__", "2.9.1")
    assert tensors.read_tensors(tmp_path / "a.safetensors")["a"] == 1
    with pytest.raises(InputError, match="a.bin: .*can run code.*torch 2.10"):
        tensors.read_tensors(tmp_path / "a.bin")
