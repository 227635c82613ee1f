import pytest

from bmfkit.core.errors import MAX_LINE_LENGTH, MAX_LINES, BmfError, BmfWarning, unknown_value, warn


def test_a_huge_message_is_shortened_and_keeps_the_end_of_each_line():
    lines = str(BmfError(("x" * 5000 + " Try again.\n") * 100)).splitlines()
    assert len(lines) == MAX_LINES
    assert len(lines[0]) <= MAX_LINE_LENGTH
    assert lines[0].endswith("Try again.")


def test_a_warning_points_to_the_callers_code():
    with pytest.warns(BmfWarning, match="careful") as caught:
        warn("careful")
    assert caught[0].filename == __file__


def test_an_unknown_value_gets_a_suggestion_and_the_valid_values():
    error = unknown_value("format", "CVS", ["csv", "parquet"])
    assert str(error) == "Unknown format 'CVS'. Did you mean csv? Valid values: csv, parquet."


def test_many_valid_values_are_not_listed():
    assert str(unknown_value("code", "x", map(str, range(1000)))) == "Unknown code 'x'."
