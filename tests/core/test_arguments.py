import pytest
from factory import organizations, write

import bmfkit
from bmfkit.core.arguments import as_list, naming_options, option


@pytest.mark.parametrize(
    ("keyword", "value", "flag", "in_python", "in_command"),
    [
        ("source", None, None, "source=", "--source"),
        ("force_stage", "filing", None, 'force_stage="filing"', "--force-stage filing"),
        ("replace", True, None, "replace=True", "--replace"),
        ("strict", False, None, "strict=False", "--no-strict"),
        ("start", "2026-04", "--from", 'start="2026-04"', "--from 2026-04"),
        ("strict", False, "--lenient", "strict=False", "--lenient"),
    ],
)
def test_an_option_is_named_as_the_user_would_type_it(keyword, value, flag, in_python, in_command):
    assert option(keyword, value, flag=flag) == in_python
    with naming_options():
        assert option(keyword, value, flag=flag) == in_command


def test_keywords_are_named_again_after_a_command_has_failed():
    with pytest.raises(ZeroDivisionError), naming_options():
        raise ZeroDivisionError
    assert option("source") == "source="


@pytest.mark.parametrize(
    ("value", "expected"), [(None, []), (0, [0]), ("WY,MT", ["WY,MT"]), (("WY", 3), ["WY", 3]), (range(2), [0, 1])]
)
def test_as_list_takes_none_one_value_or_several(value, expected):
    assert as_list(value) == expected


def test_as_list_can_split_strings_at_commas():
    assert as_list(["WY, MT", 3], split=True) == ["WY", "MT", 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"year": 2026, "month": 4.7}, "as numbers"),
        ({"tolerances": 0.1}, "tolerances= takes a limit for each gate"),
        ({"tolerances": {"state_shrinks": "5%"}}, "must be a number"),
        ({"columns": ["ein"]}, "columns= maps a heading"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_a_usage_error(arguments, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        bmfkit.run(source="eo.csv", **arguments)


def test_an_unknown_keyword_names_the_call():
    with pytest.raises(TypeError, match=r"^run\(\) got an unexpected keyword argument 'yeer'"):
        bmfkit.run(yeer=2026)


def test_a_limit_may_be_a_whole_float(sample):
    assert len(bmfkit.load(limit=3.0)) == 3
    with pytest.raises(bmfkit.UsageError, match="whole number"):
        bmfkit.load(limit=2.5)


def test_a_string_is_one_sql_parameter():
    assert bmfkit.sql("select ?", "WY").item() == "WY"


@pytest.mark.slow
def test_the_command_takes_a_month_by_its_name(cli, root):
    write(organizations(), root / "eo.csv")
    cli("run", "2026-04", "--source", "eo.csv")
    assert bmfkit.vintages()["vintage"].to_list() == ["2026-04"]
    assert "either" in cli("run", "2026-04", "--year", "2026", "--source", "eo.csv", code=2).stderr
