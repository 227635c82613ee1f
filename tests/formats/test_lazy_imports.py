"""The libraries for special formats and for downloads are imported only when they are used."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

FORMAT_LIBRARIES = {"openpyxl", "pyreadstat", "chardet", "stream_unzip"}
DOWNLOAD_LIBRARIES = {"s3fs", "httpx"}


def modules_imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "bmfkit" in modules
    return modules


def test_load_imports_no_format_or_download_library(sample):
    modules = modules_imported_by("-c", "import bmfkit; bmfkit.load()")
    assert modules & (FORMAT_LIBRARIES | DOWNLOAD_LIBRARIES) == set()


def test_help_imports_no_format_library():
    assert modules_imported_by("-m", "bmfkit", "--help") & FORMAT_LIBRARIES == set()


def test_help_imports_no_download_library():
    assert modules_imported_by("-m", "bmfkit", "--help") & DOWNLOAD_LIBRARIES == set()
