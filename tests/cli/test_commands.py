"""The command as a process: exit codes, streams and terminals."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from factory import edit, organizations

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --year 2026", "both --year and --month"),
        ("run --year 2026 --month 13", "month from 1 to 12"),
        ("run --from-checkpoint clasification", "Did you mean 03_classification"),
        ("run --tolerance nation_shrinks", "NAME=VALUE"),
        ("run --sample --publish s3://mine", "cannot be combined with --source, --state or --publish"),
        ("export out.json", "Cannot tell the format"),
        ("export a.csv --output b.csv", "two files to write"),
        ("count --by stat", "Did you mean state"),
    ],
)
def test_a_usage_error_exits_with_2(sample, cli, arguments, message):
    assert message in cli(*arguments.split(), code=2).stderr


def test_data_goes_to_standard_output_and_messages_to_standard_error(sample, cli, root):
    (root / "mine.csv").write_text("memo,ein\nCafé,70000002\n", encoding="utf-8")
    done = cli("enrich", "mine.csv", "--columns", "org_kind", "--format", "json", env=os.environ | {"LC_ALL": "C"})
    assert json.loads(done.stdout)[0]["memo"] == "Café"
    assert done.stderr == "Read the EIN from 'ein'. Found no column of names to compare with the EINs.\n1 matched\n"
    assert "overwrite" in cli("enrich", "mine.csv", "-o", "mine.csv", code=2).stderr


def test_a_name_cannot_steer_the_terminal(build, cli):
    build(edit(organizations(), [0], NAME="EVIL \x1b[2J FUND"))
    assert "\x1b" not in cli("sql", "select org_name_raw from bmf").stdout + cli("show", 70000001, "--lineage").stdout


@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar_and_a_log_gets_plain_lines(cli):
    import pty

    assert "\x1b" not in cli("run", "--sample").stderr
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "bmfkit", "run", "--sample"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert b"\x1b[" in shown
    assert b"2026-04 unchanged: 900 rows in, 900 out" in shown


@pytest.mark.parametrize(
    "command",
    ["count", "export --format table", "search foundation", "panel --format table", "unify", "sql from\tbmf"],
)
def test_a_printed_table_names_its_vintage_and_scope(build, cli, command):
    build()
    done = cli(*command.split(" "))
    assert all(words in done.stdout + done.stderr for words in ("2026-04", "covering WY"))
