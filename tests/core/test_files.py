import errno
import io

import polars as pl
import pytest

from bmfkit.core.files import atomic, clear_temporary_files, digest, guarded_writer, temporary_path, write_text


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(root):
    target = root / "folder/file.txt"
    write_text(target, "old")
    with pytest.raises(KeyboardInterrupt), atomic(target) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(target.parent.iterdir()) == [target]


def test_only_the_temporary_files_of_the_named_targets_are_cleared(root):
    temporary_path(root / "april.csv").touch()
    temporary_path(root / "april").mkdir()
    kept = {root / "april.csv", temporary_path(root / "may.csv")}
    for path in kept:
        path.touch()
    clear_temporary_files(root, "april")
    assert set(root.iterdir()) == kept


def test_a_full_disk_raises_oserror_through_polars():
    class FullDisk(io.BytesIO):
        def write(self, chunk):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError) as caught, guarded_writer(FullDisk()) as file:
        pl.LazyFrame({"a": [1]}).sink_parquet(file)
    assert caught.value.errno == errno.ENOSPC


def test_a_digest_ignores_the_order_of_keys():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
    assert digest({"a": 1, "b": 2}) != digest({"a": 2, "b": 1})
