"""An imitation, on Linux, of the way Windows refuses to rename or delete a file that is open."""

import errno
import os
from collections import Counter
from pathlib import Path

import psutil


class WindowsRules:
    """Refuses what Windows refuses, and lists each refused path in `refused`.

    A file counts as open if this process has it open or memory-mapped, or if a test has called `hold`.
    """

    def __init__(self, monkeypatch):
        self.refused = []
        self._holds = Counter()
        self._holds_each_once = False
        for name in ("replace", "rename"):
            monkeypatch.setattr(os, name, self._guard_rename(getattr(os, name)))
        for name in ("unlink", "remove"):
            monkeypatch.setattr(os, name, self._guard_delete(getattr(os, name)))

    def hold(self, pattern, attempts=10**9):
        """Act as another program that holds the files that match a glob pattern, for this many attempts."""
        self._holds[pattern] = attempts

    def hold_each_once(self):
        """Act as an antivirus program that blocks the first attempt to rename each file or folder."""
        self._holds_each_once = True

    def _guard_rename(self, rename):
        def guarded(source, target, **options):
            if self._holds_each_once and Path(source) not in self.refused:
                self._refuse(Path(source))
            self._check_closed(Path(source))
            self._check_closed(Path(target))
            if Path(target).is_dir():  # nothing can replace a folder, even an empty one
                self._refuse(Path(target))
            return rename(source, target, **options)

        return guarded

    def _guard_delete(self, delete):
        def guarded(path, *, dir_fd=None):
            folder = Path() if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}")  # `rmtree` passes a descriptor
            self._check_closed(folder / path)
            return delete(path, dir_fd=dir_fd)

        return guarded

    def _check_closed(self, path):
        path = path.resolve()
        for pattern in +self._holds:
            if path.match(pattern):
                self._holds[pattern] -= 1
                self._refuse(path)
        in_use = Path("/proc/self/maps").read_text()  # each line ends with the path of a mapped file
        in_use += "".join(f"{file.path}\n" for file in psutil.Process().open_files())
        if f"{path}\n" in in_use or f"{path}/" in in_use:
            self._refuse(path)

    def _refuse(self, path):
        self.refused.append(path)
        raise PermissionError(errno.EACCES, "Access is denied", str(path))
