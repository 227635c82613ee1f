"""The `bmfkit` command. Each subcommand wraps a library call, which is imported only when the subcommand runs."""

import atexit
import functools
import gc
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from bmfkit import __version__
from bmfkit.cli import list_commands, pipeline_commands, profile_command, query_commands, timeline_commands
from bmfkit.cli.printing import CITED, say
from bmfkit.cli.shared_options import Root
from bmfkit.core.arguments import naming_options
from bmfkit.core.errors import BmfError, BmfWarning, citations, notes
from bmfkit.core.provenance import recording
from bmfkit.core.wording import clipped

#: The sections of `bmfkit --help`, and the commands in each.
JOBS = {
    "Build": ("run", "backfill", "validate", "preview"),
    "Query": ("profile", "search", "show", "count", "export", "cohort", "sql"),
    "Work with your own list": ("match", "check", "enrich"),
    "Compare months": ("diff", "history", "spells", "births-and-exits", "panel", "unify"),
    "Manage the workspace": ("list", "status", "log", "verify", "prune", "remove"),
    "Reference": ("dictionary", "lookups", "citation"),
}
#: What `--help` shows in place of a Python type, for an option that has no `metavar` of its own.
METAVARS = {"path": "PATH", "int": "N", "float": "NUMBER"}


class CommandsByJob(TyperGroup):
    """Lists the commands in `--help` under the headings of `JOBS`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in JOBS.values() for name in names]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(70)) for name in names])


class Command(TyperCommand):
    """Records its options for a workbook to name, and writes `--help` without Python types like `<list[str]>`."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        for parameter in self.params:
            if parameter.param_type_name == "argument" and not parameter.metavar:
                parameter.metavar = parameter.name.upper()

    def invoke(self, ctx: Any) -> Any:
        defaults = {parameter.name: parameter.default for parameter in self.params}
        chosen = {name: value for name, value in ctx.params.items() if value != defaults[name]}
        with recording(str(self.name), chosen):
            return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record is None:  # a hidden option
                continue
            usage, help_text = record
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((str(parameter.metavar), help_text))
            else:
                sections["Options"].append((re.sub("<(.*)>", _metavar_for_type, usage), help_text))
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _metavar_for_type(match: re.Match[str]) -> str:
    shown = match[1]
    if "|" in shown:  # fixed choices, like table|csv|json
        return shown
    return METAVARS.get(shown.removeprefix("list[").removesuffix("]"), "TEXT")


app = typer.Typer(
    cls=CommandsByJob, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for module in (pipeline_commands, profile_command, query_commands, list_commands, timeline_commands):
    for command in module.app.registered_commands:
        command.cls = Command
    app.add_typer(module.app)


@app.callback(invoke_without_command=True)
def bmfkit(
    context: typer.Context,
    root: Root = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """The IRS Business Master File of tax-exempt organizations as a clean, typed, documented table.

    Start with `bmfkit run`, or offline with `bmfkit run --sample`. bmfkit keeps its data in a folder called the
    workspace. Each month that you build there is a vintage, and each quality check on a vintage is a gate.

    The exit code is 0 for success, 1 for a failed gate or bad data, 2 for a usage error, and 75 if the IRS has not
    posted the month yet.
    """
    context.with_resource(naming_options())
    if version:
        print(f"bmfkit {__version__}")
        raise typer.Exit
    if root:
        os.environ["BMFKIT_ROOT"] = str(root)


def main() -> None:
    """Run the command. An expected failure prints a message, not a traceback."""
    _use_utf8()
    _route_messages()
    # Garbage collection would spend a tenth of a small run scanning the libraries' own objects, mostly at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["run"]:
        # polars returns freed memory to the system after half a second, and a run then spends a twentieth of its time
        # getting it back. polars reads this allocator setting when it is imported.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    try:
        # Left to find the arguments itself on Windows, typer would expand the `$name` and `*` of a SQL query.
        app([_with_home_folder(argument) for argument in sys.argv[1:]], prog_name="bmfkit")
    except BmfError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except BrokenPipeError:  # the output was piped to a command like `head`
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except Exception as error:
        from polars.exceptions import ComputeError

        if not isinstance(error, ComputeError):
            raise
        # Problems in a user's file are raised as BmfError, so this error probably comes from a workspace's file.
        say(
            f"Error: {clipped(str(error).splitlines()[0], 300)}\nA file in the workspace may be damaged. "
            "To check, run `bmfkit verify`."
        )
        sys.exit(1)


def _with_home_folder(argument: str) -> str:
    """Expand the ~ of a path, which the shells of Windows leave to the program."""
    return str(Path.home() / argument[2:]) if argument.startswith(("~/", "~\\")) else argument


def _use_utf8() -> None:
    """Read and print UTF-8. The default is cp1252 for a redirected stream on Windows, and may be ASCII under cron."""
    # PowerShell and Notepad can start their text with a byte order mark, which utf-8-sig skips.
    for stream, encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"), (sys.stderr, "utf-8")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors=stream.errors)


def _route_messages() -> None:
    """Print the library's warnings and notes as plain lines, and collect its citations to print under a table."""
    warnings.simplefilter("default", BmfWarning)
    say_once = functools.cache(say)
    warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
    for logger, callback in ((notes, say), (citations, CITED.setdefault)):
        logger.setLevel(logging.INFO)
        logger.addHandler(CallbackHandler(callback))
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # s3fs leaves sessions for the interpreter to close


class CallbackHandler(logging.Handler):
    """Passes a logger's messages to a function."""

    def __init__(self, callback: Callable[[str], object]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record.getMessage())
