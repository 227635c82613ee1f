"""Unpacking and decoding files."""

import gzip
import zipfile

import pandas as pd
import pytest
from factory import as_bytes, organizations
from user_files import A, text_file

import bmfkit
from bmfkit.formats import archive


def test_a_zip_gives_its_gzipped_files_too():
    with zipfile.ZipFile("eo.zip", "w") as archive:
        archive.writestr("a.csv", as_bytes(organizations(5)))
        archive.writestr("b.csv.gz", gzip.compress(as_bytes(organizations(6, first=50))))
        archive.writestr("c.xlsx", b"")
    with pytest.warns(bmfkit.BmfWarning, match=r"Skipped 'c\.xlsx' \(it must be unpacked first\)"):
        assert bmfkit.read_raw("eo.zip").height == 11


@pytest.mark.parametrize("chunk", [60, 1 << 20])
@pytest.mark.parametrize("line", [2, 40])
def test_a_stray_byte_in_utf_8_is_refused_with_its_line_number(sample, monkeypatch, chunk, line):
    monkeypatch.setattr(archive, "CHUNK_BYTES", chunk)
    lines = [b"ein,name", *[f"{A},A plain name".encode()] * 9, *[f"{A},CAFÉ".encode()] * 30]
    lines[line - 1] = b"07-0000003,O\x92BRIEN"
    with pytest.raises(bmfkit.DataError, match=f"line ({line}, has the byte 0x92|11, is UTF-8)"):
        bmfkit.enrich(text_file(b"\n".join(lines)))


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_is_refused_by_name(sample, version):
    pd.DataFrame({"name": ["Blue Door"]}).to_stata("m.dta", version=version)
    with pytest.raises(bmfkit.DataError, match="is a Stata file, which bmfkit cannot read"):
        bmfkit.match("m.dta")
