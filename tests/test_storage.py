import pytest

from nanomrc import storage


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_bytes(path := tmp_path / "a", b"old")
    with pytest.raises(OSError, match="disk full"), storage.replacing(path) as partial:
        partial.write_bytes(b"ne")
        raise OSError("disk full")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
