import pytest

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
