"""Every command's --help is written for people who do not know Python."""

import re

import pytest
import typer
from typer.testing import CliRunner

from bmfkit.cli import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_python_types(command):
    result = CliRunner().invoke(app, f"{command} --help")
    assert result.exit_code == 0
    assert re.findall(r"<[\w|,\[\]]+>|\blist\[|\b(?:None|str|int|float|bool|Path|True|False)\b", result.output) == []


def test_help_names_each_kind_of_value():
    text = CliRunner().invoke(app, "export --help").output
    for usage in ("[FILE]", "--output PATH", "--limit N", "--format table|csv|json", "--min-assets DOLLARS"):
        assert usage in text
