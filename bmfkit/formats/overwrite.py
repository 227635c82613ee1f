"""Replacing a file that a person may have edited, without losing the edits."""

import datetime as dt
import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bmfkit.core.errors import note
from bmfkit.core.files import atomic


@contextmanager
def keeping_earlier(target: Path) -> Iterator[Path]:
    """Yield a temporary path, as `atomic` does. Once the new file is ready, keep the old one under a dated name."""
    kept = None
    try:
        with atomic(target) as temporary:
            yield temporary
            if target.is_file():
                kept = _reserve_dated_name(target)
                shutil.copy2(target, kept)  # a copy, so that `target` is never missing
    except OSError:
        if kept:  # the old file is still in its place
            with suppress(OSError):
                kept.unlink()
        raise
    if kept:
        note(f"Kept the earlier {target.name} as {kept}.")


def _reserve_dated_name(target: Path) -> Path:
    """Create an empty file whose name has the day on which `target` was saved, such as grants_2026-04-30.xlsx."""
    stem = f"{target.stem}_{dt.date.fromtimestamp(target.stat().st_mtime)}"
    path = target.with_stem(stem)
    numbers = itertools.count(2)
    while True:
        try:
            path.touch(mode=0o600, exist_ok=False)
        except FileExistsError:
            path = target.with_stem(f"{stem}_{next(numbers)}")
        else:
            return path
