import polars as pl
import pyreadstat

from bmfkit.formats.stata import variable_names, write_dta


def test_a_long_name_that_already_ends_in_a_number_gets_the_next_free_one():
    stem = "x" * 30
    assert variable_names([f"{stem}_2a", f"{stem}_2b"]) == [f"{stem}_2", f"{stem}_3"]


def test_the_format_is_118_which_every_edition_opens(root):
    path = root / "orgs.dta"
    write_dta(pl.DataFrame({"name": ["José"]}), path, {})
    assert path.read_bytes().startswith(b"<stata_dta><header><release>118</release>")
    assert pyreadstat.read_dta(path)[0]["name"].tolist() == ["José"]
