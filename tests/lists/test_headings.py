"""Finding the columns of a list by their headings."""

import polars as pl
import pytest
from named_organizations import build_workspace, ein

import bmfkit


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("names"))


def test_columns_are_found_by_their_headings(built):
    table = pl.DataFrame(
        {
            "Vendor": [17],
            "Contact Name": "Pat McSample",
            "Name": "Pat McSample",
            "OrganizationName": "First Otterwick Church",
            "Email Address": "pat@example.org",
            "Mailing Address": "105 Elm Avenue, Cody, WY 82414",
        }
    )
    assert bmfkit.match(table, root=built).select("bmf_ein", "bmf_reason").row(0) == (ein(6), "same name, same address")
    with pytest.raises(bmfkit.UsageError, match="OrganizationName and Grantee could each be the name"):
        bmfkit.match(table.with_columns(Grantee=pl.lit("Other")), root=built)
    with pytest.raises(bmfkit.UsageError, match="Give the column with name="):
        bmfkit.match(table.select("Contact Name"), root=built)


@pytest.mark.slow
def test_a_missing_ein_column_is_reported_with_the_keyword_or_the_option(built, cli, root):
    (root / "amounts.csv").write_text("Amount,Year\n5,2026\n")
    with pytest.raises(bmfkit.UsageError, match=r"Name the column with on=\.$"):
        bmfkit.enrich("amounts.csv", root=built)
    assert "Name the column with --on." in cli("enrich", "amounts.csv", "--root", built, code=2).stderr
