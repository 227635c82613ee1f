"""Building and caching the index of names."""

import polars as pl
import pytest
from named_organizations import LISTED, ein, raw_rows

import bmfkit
from bmfkit.matching import index


@pytest.mark.slow
def test_a_damaged_or_outdated_index_is_rebuilt(build, root):
    build(raw_rows())
    assert bmfkit.search("quillmoor").height == 1
    (path,) = root.glob("data/index/*")
    path.write_bytes(path.read_bytes()[:500])
    assert bmfkit.search("quillmoor").height == 1
    for number in range(index.MAX_CACHED_INDEXES + 1):
        build(raw_rows([(f"RENAMED {number}", None, "CASPER", "3"), *LISTED[1:]]))
        assert bmfkit.search("renamed")["org_name_display"].to_list() == [f"Renamed {number}"]
    assert len(list(root.glob("data/index/*"))) == index.MAX_CACHED_INDEXES


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
def test_one_changed_bit_anywhere_rebuilds_the_index(build, root, share):
    build(raw_rows())
    expected = bmfkit.search("quillmoor")
    assert bmfkit.search("quillmoor").equals(expected)
    (path,) = root.glob("data/index/*")
    whole = path.read_bytes()
    damaged = bytearray(whole)
    damaged[int(share * (len(whole) - 1))] ^= 0x40
    path.write_bytes(damaged)
    assert bmfkit.search("quillmoor").equals(expected)
    assert path.read_bytes() == whole


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 5, 16])
def test_an_almost_empty_index_is_rebuilt(build, root, size):
    build(raw_rows())
    bmfkit.search("quillmoor")
    (path,) = root.glob("data/index/*")
    path.write_bytes(bytes(size))
    assert bmfkit.search("quillmoor")["ein"].to_list() == [ein(1)]


@pytest.mark.slow
def test_a_change_to_any_bundled_table_gives_a_new_index(build, root, edited_bmfkit):
    build(raw_rows())
    search = "bmfkit.search('quillmoor')"
    edited_bmfkit(search)
    edited_bmfkit(search, ("../lookups/word_weight.csv", "\nFOUNDATION,", "\nFOUNDATIONS,"))
    assert len(list(root.glob("data/index/*"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("has_cache", [True, False])
def test_a_read_only_workspace_can_be_searched(build, root, monkeypatch, has_cache):
    build(raw_rows())
    (root / "data/index").touch()  # as root, permissions would stop nothing
    cache = root / "cache" if has_cache else root / "data/index"
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: cache / name)
    assert bmfkit.search("quillmoor")["ein"].to_list() == [ein(1)]
    assert len(list(root.glob("cache/bmfkit/*"))) == has_cache


@pytest.mark.slow
def test_last_known_finds_former_names_and_departed_organizations(build):
    build(raw_rows(), "2026-03")
    build(raw_rows([("FULL PLATES", None, "CASPER", "3"), *LISTED[1:-1]]))
    names = pl.DataFrame({"name": [LISTED[0][0], LISTED[-1][0]], "state": "WY"})
    with pytest.warns(bmfkit.BmfWarning, match="2 names were not found in 2026-04"):
        assert bmfkit.match(names)["bmf_ein"].to_list() == [None, None]
    assert bmfkit.match(names, last_known=True).select("bmf_ein", "bmf_candidate_name", "bmf_reason").rows() == [
        (ein(1), "Full Plates", "same former name, same state"),
        (ein(13), "Young Men's Christian Association of Elkmoor", "same name, same state; last listed in 2026-03"),
    ]
    with pytest.warns(bmfkit.BmfWarning, match="2026-04"):
        assert bmfkit.search("quillmoor").is_empty()
    found = bmfkit.search("quillmoor", last_known=True).select("org_name_display", "former_name", "bmf_vintage")
    assert found.rows() == [("Full Plates", "St Mary's Food Bank of Quillmoor", "2026-04")]
    assert bmfkit.search("elkmoor", last_known=True, city="Cody")["bmf_vintage"].to_list() == ["2026-03"]
    with pytest.warns(bmfkit.BmfWarning, match="2026-04"):
        assert bmfkit.search("elkmoor", last_known=True, city="Casper").is_empty()
