"""The `bmfkit` command. Each subcommand is a thin shell over a library call, imported only when it runs."""

import atexit
import functools
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bmfkit import __version__
from bmfkit.cli import list_commands, pipeline_commands, query_commands, timeline_commands
from bmfkit.cli.printing import CITED, say
from bmfkit.cli.shared_options import Root
from bmfkit.core.arguments import naming_options
from bmfkit.core.errors import BmfError, BmfWarning, citations, notes
from bmfkit.core.wording import clipped

JOBS = {
    "Build": ("run", "backfill", "validate", "preview"),
    "Ask": ("search", "show", "count", "export", "cohort", "sql"),
    "Your own list": ("match", "check", "enrich"),
    "Over time": ("diff", "history", "panel", "unify"),
    "Look after the workspace": ("list", "status", "log", "verify", "prune", "remove"),
    "Look up": ("dictionary", "lookups"),
}


class ByJob(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in JOBS.values() for name in names]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(70)) for name in names])


app = typer.Typer(
    cls=ByJob, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for group in (pipeline_commands, query_commands, list_commands, timeline_commands):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def bmfkit(
    context: typer.Context,
    root: Root = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """The IRS Business Master File of tax-exempt organizations as a clean, typed, documented table.

    Start with `bmfkit run`, or offline with `bmfkit run --sample`. Exit codes: 0 success, 1 a failed gate or bad data,
    2 a wrong call.
    """
    context.with_resource(naming_options())
    if version:
        print(f"bmfkit {__version__}")
        raise typer.Exit
    if root:
        os.environ["BMFKIT_ROOT"] = str(root)


class Passing(logging.Handler):
    """Passes a logger's messages to a function."""

    def __init__(self, take: Callable[[str], object]) -> None:
        super().__init__()
        self._take = take

    def emit(self, record: logging.LogRecord) -> None:
        self._take(record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # cron's locale may be ASCII
    warnings.simplefilter("default", BmfWarning)
    say_once = functools.cache(say)
    warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
    for logger, take in ((notes, say), (citations, CITED.setdefault)):
        logger.setLevel(logging.INFO)
        logger.addHandler(Passing(take))
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # s3fs leaves sessions for the interpreter to close
    # The collector would spend a tenth of a small run going through the libraries' own objects, most of it at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="bmfkit")
    except BmfError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except BrokenPipeError:  # `| head` has seen enough
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except Exception as error:
        from polars.exceptions import ComputeError

        if not isinstance(error, ComputeError):
            raise
        # A fault in a user's file has its own message by now, so this is in one of the workspace's.
        say(f"Error: {clipped(str(error).splitlines()[0], 300)}\nIf a stored file is at fault, see `bmfkit verify`.")
        sys.exit(1)
