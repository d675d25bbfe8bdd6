from pathlib import Path

import pytest
import torch

from nanomrc import storage
from nanomrc.errors import InputError


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_bytes(path := tmp_path / "a", b"old")
    with pytest.raises(OSError, match="disk full"), storage.replacing(path) as partial:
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
    storage.write_bytes(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_weights_are_as_readable_as_any_file_and_repeat_to_the_byte(tmp_path):
    (tmp_path / "plain").touch()
    for i in range(9):
        storage.write_tensors(
            tmp_path / f"{i}.safetensors", {"a": torch.ones(9), "b": torch.tensor(1)}
        )
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    assert len({file.read_bytes() for file in tmp_path.glob("*.safetensors")}) == 1


def test_a_zeroed_block_is_noticed(tmp_path):
    storage.write_tensors(path := tmp_path / "a.safetensors", {"a": torch.ones(999)})
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match="a.safetensors: damaged"):
        storage.read_tensors(path)
