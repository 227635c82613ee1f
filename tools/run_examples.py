"""Run a page's examples in a copy of the example workspace, and write what each shows in a block under it.

docs/contributing.md describes the markup. Each page runs in its own process, because the clock is stopped and the
examples may change any global state.
"""

import ast
import datetime as dt
import logging
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from example_workspace import (
    FOLDER_PREFIX,
    NOW,
    PROJECT,
    SHOWN_FOLDER,
    cached_workspace,
    freeze_clock,
    temporary_folder,
)

TABLE_WIDTH = 110
#: Longer lines are wrapped or cut. This leaves alone the text that bmfkit has already wrapped.
MAX_WIDTH = 120
MAX_LINES = 40
BLOCK = re.compile(
    r"""
    (?P<source>
        (?:^[ ]*<!--[ ]example:[ ](?P<marks>[^\n]*?)[ ]*(?P<closed>-->)?\n+)?
        ^(?P<indent>[ ]*)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```\n
    )
    (?:\n*^[ ]*```output\n.*?^[ ]*```\n)?
    """,
    re.M | re.S | re.X,
)
MARK = re.compile(r"no output|fails|skip|setup|\d+ lines|save as \S+")
#: Stands in for the `bmfkit` command in the examples that need a real shell.
LAUNCHER = f"""\
import datetime, os, sys
sys.path.append({str(Path(__file__).resolve().parent)!r})
import example_workspace
example_workspace.freeze_clock(datetime.datetime.fromisoformat(os.environ["EXAMPLE_TIME"]))
from bmfkit.cli import main
main()
"""


class ExampleError(Exception):
    """An example failed, or its markup is wrong."""


@dataclass
class Result:
    output: str
    failed: bool


def with_outputs(page: str) -> str:
    """Return the page with the current output under each example."""
    if not re.search(r"^ *```(python|sh)$", page, re.M):
        return page
    # Downloads go to a port that is reserved but not listening, so no example can reach the IRS or AWS.
    with socket.socket() as closed, tempfile.TemporaryDirectory() as home, temporary_folder() as folder:
        closed.bind(("127.0.0.1", 0))
        environment = example_environment(Path(home), f"http://127.0.0.1:{closed.getsockname()[1]}")
        shutil.copytree(cached_workspace(environment), folder, dirs_exist_ok=True)
        copy = Path(home, "page.md")
        copy.write_text(page, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, __file__, copy],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise ExampleError(done.stderr)
        return copy.read_text(encoding="utf-8")


def example_environment(home: Path, nowhere: str) -> dict[str, str]:
    """Return an environment that has none of this machine's settings, and put the `bmfkit` command in `home`."""
    command = home / "bmfkit"
    command.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", LAUNCHER])} "$@"\n')
    command.chmod(0o755)
    endpoints = ["BMFKIT_IRS_URL", "BMFKIT_LISTS_URL", "BMFKIT_S3_ENDPOINT", "AWS_ENDPOINT_URL"]
    return dict.fromkeys(endpoints, nowhere) | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "COLUMNS": str(TABLE_WIDTH),
        "HOME": str(home),
        "LC_ALL": "C",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),  # some builds of Python cannot start without it
        "PATH": os.pathsep.join([str(home), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "POLARS_MAX_THREADS": "1",  # the order of unsorted rows and the size of a file can depend on it
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": str(PROJECT),
        "PYTHONUNBUFFERED": "1",  # keeps standard output and standard error in the order of a terminal
        "PYTHONUTF8": "1",
        "TZ": "UTC",
    }


class Session:
    """Runs the examples of one page, which share their files and Python variables."""

    def __init__(self, page: str) -> None:
        import polars as pl

        self.page = page
        self.variables = {"__name__": "__main__"}
        self.clock = freeze_clock(NOW)
        pl.Config(tbl_width_chars=TABLE_WIDTH, tbl_rows=12, fmt_str_lengths=40, tbl_hide_dtype_separator=True)

    def refreshed_block(self, block: re.Match[str]) -> str:
        try:
            output = self.run_block(block)
        except ExampleError as error:
            line = self.page.count("\n", 0, block.start()) + 1
            sys.exit(f"Line {line}:\n{block['source']}{error}")
        if not output:
            return block["source"]
        return block["source"] + textwrap.indent(f"\n```output\n{output}\n```\n", block["indent"])

    def run_block(self, block: re.Match[str]) -> str:
        """Run or save a block, and return the output to show under it."""
        code = textwrap.dedent(block["code"])
        marks = block["marks"] or ""
        if marks and not all(MARK.fullmatch(mark) for mark in marks.split(", ")):
            raise ExampleError(f"Unknown mark. The marks are: {MARK.pattern}")
        if block["language"] == "output":
            raise ExampleError("This output has no example above it. Delete it.")
        file = re.search(r"save as ([^\s,]+)", marks) or re.match(r"# (\S+\.(?:py|toml))\n", code)
        marks = re.sub(r"save as [^\s,]+", "", marks)
        if "skip" in marks:
            return ""
        if file:
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code)
            return ""
        if block["language"] not in ("python", "sh"):
            return ""

        limit = re.search(r"(\d+) lines", marks)
        max_lines = int(limit[1]) if limit else MAX_LINES
        if block["language"] == "python":
            self.advance_clock()
            result = self.run_python(code)
            result.output = fitted(result.output, max_lines)
        else:
            result = self.run_commands(code, max_lines)
        if result.failed != ("fails" in marks):
            problem = "The example failed" if result.failed else "The example is marked `fails`, but it succeeded"
            raise ExampleError(f"{problem}:\n{result.output}")
        is_commented_out = block["marks"] and not block["closed"]
        return "" if "no output" in marks or is_commented_out else result.output

    def advance_clock(self) -> None:
        """Date the user's new files by the stopped clock, since a backup is named by date. Then let a second pass."""
        now = dt.datetime.now(dt.UTC)
        for path in Path().iterdir():
            if path.stat().st_mtime > now.timestamp():
                os.utime(path, (now.timestamp(), now.timestamp()))
        self.clock.shift(1)
        os.environ["EXAMPLE_TIME"] = dt.datetime.now(dt.UTC).isoformat()

    def run_python(self, code: str) -> Result:
        """Run the code as a notebook cell, which shows the value of its last expression."""
        from bmfkit import BmfWarning

        with captured() as result, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", BmfWarning)
            warnings.showwarning = lambda message, *_, **__: print(f"BmfWarning: {message}")
            try:
                cell = ast.parse(code)
                last = cell.body.pop() if isinstance(cell.body[-1], ast.Expr) else None
                exec(compile(cell, "example", "exec"), self.variables)
                value = eval(compile(ast.Expression(last.value), "example", "eval"), self.variables) if last else None
                if value is not None:
                    print(displayed(value))
            except Exception as error:
                print(f"{type(error).__name__}: {error}")
                result.failed = True
        return result

    def run_commands(self, code: str, max_lines: int) -> Result:
        """Run each command of a block. If there are several, each output is headed by its command."""
        commands = split_commands(code)
        outputs = []
        failed = False
        for command in commands:
            self.advance_clock()
            with captured() as result:
                exit_code = run_command(command)
            output = fitted(result.output, max_lines)
            if exit_code:
                output = f"{output}\n(exit code {exit_code})".lstrip("\n")
                failed = True
            if output and len(commands) > 1:
                output = fitted("$ " + re.sub(r"\s+# .*", "", command), max_lines) + f"\n{output}"
            if output:
                outputs.append(output)
        return Result("\n\n".join(outputs), failed)


@contextmanager
def captured() -> Iterator[Result]:
    """Collect everything that this process and its children write to standard output and standard error."""
    result = Result("", failed=False)
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile("w+") as file:
        for descriptor in originals:
            os.dup2(file.fileno(), descriptor)
        try:
            yield result
        finally:
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)
        file.seek(0)
        result.output = file.read()


def split_commands(code: str) -> list[str]:
    """Split a block at each line end that is not escaped or inside quotes, and drop the lines that are comments."""
    commands = re.findall(r"""(?:(?<!\S)\#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\n])+""", code, re.S)
    return [command for command in commands if not command.lstrip().startswith("#")]


def run_command(command: str) -> int:
    """Run a command and return its exit code. A plain bmfkit command runs in this process, which saves its imports."""
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"|\s#.*""", "", command)
    if not command.startswith("bmfkit ") or re.search(r"[|&;<>$*`\\]", unquoted):
        return subprocess.run(["sh", "-c", command]).returncode

    from bmfkit import cli
    from bmfkit.core.errors import citations, notes

    try:
        with (
            mock.patch.object(sys, "argv", shlex.split(command, comments=True)),
            mock.patch.dict(os.environ),
            warnings.catch_warnings(),
        ):
            cli.main()
    except SystemExit as stop:
        return stop.code or 0
    except Exception:
        traceback.print_exc(limit=-5)
        return 1
    finally:  # undo what the command sets up for the rest of its process
        cli.CITED.clear()
        for logger in (notes, citations):
            logger.setLevel(logging.NOTSET)
            logger.handlers.clear()
    return 0


def displayed(value: object) -> str:
    """Format a value as IPython would. A table keeps as much of its text, and as many of its columns, as fit."""
    import polars as pl
    from IPython.lib.pretty import pretty

    if not isinstance(value, pl.DataFrame):
        return pretty(value, max_width=TABLE_WIDTH)
    layouts = [(value.width, length) for length in (90, 70, 55, 45, 35)]
    layouts += [(columns, 35) for columns in range(min(value.width - 1, 12), 0, -1)]
    for columns, text_length in layouts:
        with pl.Config(tbl_cols=columns, fmt_str_lengths=text_length, tbl_width_chars=10_000, fmt_float="full"):
            text = str(value)
        if max(map(len, text.splitlines())) <= TABLE_WIDTH:
            break
    return text


def fitted(output: str, max_lines: int) -> str:
    """Replace what depends on the machine, and fit the text to a page: wrap prose, and cut the rows of tables."""
    output = re.sub(re.escape(FOLDER_PREFIX) + r"\w{8}", SHOWN_FOLDER, output).replace(str(PROJECT), "/opt/bmfkit")
    output = output.replace(os.environ["HOME"], str(Path(SHOWN_FOLDER).parent))
    output = re.sub(r"\b(?=\d*[a-f])[0-9a-f]{12,}\b", lambda found: ("3f9a1c07" * 16)[: len(found[0])], output)
    lines = []
    for line in map(str.rstrip, output.strip("\n").splitlines()):
        text = line.lstrip()
        is_row = "  " in text or re.search(r",\S*,\S*,\S*,\S*,", text)
        if len(line) <= MAX_WIDTH:
            lines.append(line)
        elif is_row:
            lines.append(line[: TABLE_WIDTH - 1].rstrip() + "…")
        else:
            indent = line.removesuffix(text)
            lines += textwrap.wrap(line, TABLE_WIDTH, subsequent_indent=indent, break_on_hyphens=False)
    if len(lines) > max_lines + 1:
        lines[max_lines:] = [f"... ({len(lines) - max_lines} more lines)"]
    return "\n".join(lines)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    session = Session(path.read_text())
    path.write_text(BLOCK.sub(session.refreshed_block, session.page))
