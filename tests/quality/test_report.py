"""How a report names arguments: in the caller's spelling in messages, and never in what is stored."""

import json
import re

import pytest
from factory import organizations

import bmfkit
from bmfkit.core.arguments import naming_options
from bmfkit.datasets.registry import every_gate
from bmfkit.quality.report import SUGGESTIONS

NO_ZIP = organizations().drop("ZIP")


def test_an_error_from_python_names_keyword_arguments(build):
    with pytest.raises(bmfkit.GateError, match=r'(?s)use columns=.*use strict=False.*use accept="required_fields"'):
        build(NO_ZIP)


def test_an_error_from_the_command_names_options(build):
    expected = r"(?s)use --column\..*use --no-strict\..*use --accept required_fields"
    with naming_options(), pytest.raises(bmfkit.GateError, match=expected):
        build(NO_ZIP)


@pytest.mark.slow
def test_the_json_and_the_page_do_not_depend_on_the_caller():
    report = bmfkit.validate(NO_ZIP)
    page = report.to_html()
    with naming_options():
        from_command = bmfkit.validate(NO_ZIP)
        assert json.dumps(from_command.to_dict()) == json.dumps(report.to_dict())
        assert from_command.to_html() == page
    assert "<code>--accept required_fields</code>" in page


def test_stored_advice_names_no_argument():
    assert [gate.name for gate in every_gate() if re.search("--|=", gate.advice)] == []


def test_every_suggestion_is_for_a_real_gate():
    assert set(SUGGESTIONS) <= {gate.name for gate in every_gate()}
