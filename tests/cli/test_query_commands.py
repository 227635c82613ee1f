"""The query commands use every option that they are given, or refuse it."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

import bmfkit
from bmfkit.cli import app
from bmfkit.lookups import NAMES


def printed(command):
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export a.csv --output b.csv", "two files to write, a.csv and --output b.csv"),
        ("export a.csv --format json", "--format json applies only to printed results"),
        ("export --by-state", "needs a name"),
        ("count --output a.csv --format json", "--format json applies only to printed results"),
        ("search bank --output a.xlsx --format csv", "--format csv applies only to printed results"),
        ("sql 'select 1' --output a.csv --format json", "--format json applies only to printed results"),
        ("lookups ntee_code --export a.xlsx", "takes no NAME or --format"),
        ("lookups --export a.xlsx --format csv", "takes no NAME or --format"),
        ("lookups --lookups mine.xlsx", "needs a table's NAME or --export"),
    ],
)
def test_an_option_that_would_be_ignored_is_an_error(sample, root, command, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        printed(command)
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("command", ["export a.csv --output a.csv --limit 1", "count --output a.csv --format csv"])
def test_options_that_agree_are_accepted(sample, command):
    printed(command)
    assert pl.read_csv("a.csv").height == 1


def test_the_list_of_lookups_follows_the_format():
    assert printed("lookups").split() == list(NAMES)
    assert json.loads(printed("lookups --format json")) == [{"name": name} for name in NAMES]


def test_export_takes_a_dataset(sample):
    assert printed("export --dataset pub78 --ein 07-0000001 --columns donee_codes").split() == ["donee_codes", "GROUP"]
    assert "revocation_date" in printed("export --dataset revocations --format table")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export --dataset pub78 --min-assets 1", "--min-assets does not apply to pub78"),
        ("count --min-assets 2 --max-assets 1", "--min-assets is above --max-assets"),
        ("show 07-9999999", r"try --last-known\.$"),
    ],
)
def test_an_error_names_the_option(sample, command, message):
    with pytest.raises(bmfkit.BmfError, match=message):
        printed(command)


def test_a_count_prints_percentages_but_its_csv_keeps_the_fractions(sample):
    header, first, *_ = printed("count --by state --state WY,PA").splitlines()
    assert first.split()[:4] == ["PA", "Pennsylvania", "373", "88.2%"]
    assert "2,903,069,581" in first
    assert "is_covered" not in header
    assert pl.read_csv(printed("count --by state --state WY,PA --format csv").encode())["share"][0] == pytest.approx(
        373 / 423
    )
