"""Expected failures. Each message says what is wrong and what to do; the command prints it without a traceback."""

import builtins
import difflib
import functools
import inspect
import logging
import sys
import traceback
import warnings
from collections.abc import Iterable
from typing import Any

from bmfkit.core.provenance import current_provenance
from bmfkit.core.wording import clipped, printable

# Messages quote users' files, which can hold anything, so their size is limited.
MAX_LINE_LENGTH = 900
MAX_LINES = 40
#: An error about an unknown value lists the valid values only if they fit in this many characters.
MAX_CHOICES_LENGTH = 600

# The command prints what these loggers receive. The library only logs it.
notes = logging.getLogger("bmfkit.notes")
citations = logging.getLogger("bmfkit.citations")


class BmfError(Exception):
    """The base class of every error that bmfkit raises on purpose. Catch it to handle them all.

    Attributes:
        exit_code: The status with which the `bmfkit` command exits: 2 for a `UsageError`, 75 for a `NotPostedError`,
            and 1 for the others.
    """

    exit_code = 1

    def __init__(self, message: str) -> None:
        lines = message.splitlines()[:MAX_LINES]
        super().__init__("\n".join(clipped(line, MAX_LINE_LENGTH) for line in lines))

    def _render_traceback_(self) -> list[str]:
        """Have IPython and Jupyter show the message alone. `%debug` still has the traceback."""
        return [f"{type(self).__name__}: {printable(self)}"]


class UsageError(BmfError, ValueError):
    """The call is wrong: an unknown name, an impossible value, a missing file, or a mistake in your own transforms.

    It is also a `ValueError`.
    """

    exit_code = 2


class SignatureError(UsageError, TypeError):
    """The call has an argument that the function does not take. It is also a `TypeError`, as Python's own would be."""


class LockedFileError(BmfError, PermissionError):
    """A file is open in another program, or is read-only. It is also a `PermissionError`."""


class DataError(BmfError, ValueError):
    """A file cannot be read or trusted: for example, it is cut short, lacks a column, or is damaged.

    It is also a `ValueError`.
    """


class NotFoundError(BmfError, LookupError):
    """The workspace or the source does not have the requested vintage, dataset or organization.

    It is also a `LookupError`.
    """


class NotPostedError(NotFoundError):
    """The IRS has not posted the requested month yet, so nothing was built. Try again later.

    The command exits with 75, which is the usual status for "try again later". `overdue` does not count such a run.
    """

    exit_code = 75
    log_status = "not posted"


class TransferError(BmfError):
    """A download or an upload failed."""


class GateError(BmfError):
    """A quality gate failed, so the run kept the existing data. The message names the gate and what it found."""


class BmfWarning(UserWarning):
    """The call succeeded, but something needs your attention: for example, an answer covers only some states."""


def warn(message: str) -> None:
    """Issue a `BmfWarning` that points to the user's line of code.

    Python shows a warning once for each line. If it pointed into bmfkit, only the first of several calls would warn.
    """
    message = clipped(message, MAX_LINE_LENGTH)
    stacklevel = 1
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if not str(frame.f_globals.get("__name__")).startswith("bmfkit."):
            break
        stacklevel += 1
    shell = ipython_shell()
    if shell and frame.f_globals is shell.user_global_ns:
        # Python would name the cell's temporary file, repeat the line of code, and stay silent in later cells.
        shown = _warnings_shown(shell.execution_count)
        warnings.warn_explicit(message, BmfWarning, "<cell>", frame.f_lineno, "__main__", shown)
    else:
        warnings.warn(message, BmfWarning, stacklevel=stacklevel)


@functools.lru_cache(maxsize=1)
def _warnings_shown(execution_count: int) -> dict[Any, Any]:
    """Return the registry in which Python records the warnings that one run of a cell has shown."""
    return {}


def ipython_shell() -> Any:
    """Return the IPython shell that is running this code, or None. In a notebook, the shell has a `kernel`."""
    return builtins.get_ipython() if hasattr(builtins, "get_ipython") else None


def note(message: str) -> None:
    """Tell the user something that needs no action. It is printed unless the program has set up the logger."""
    message = clipped(message, MAX_LINE_LENGTH)
    notes.info(message)
    if notes.level == logging.NOTSET and not notes.disabled and not notes.isEnabledFor(logging.INFO):
        print(printable(message), file=sys.stderr)


def cite(message: str, *manifests: object) -> None:
    """Record which data an answer is based on. The command prints the message, and a workbook names the vintages."""
    citations.info(message)
    provenance = current_provenance()
    if manifests:
        provenance.manifests.extend(manifests)
    else:
        provenance.notes.append(message)


def unknown_value(what: str, value: object, valid: Iterable[str]) -> UsageError:
    """Return an error that suggests the nearest valid values, and lists all of them if they are few."""
    choices = {choice.casefold(): clipped(choice) for choice in valid}
    nearest = [choices[match] for match in difflib.get_close_matches(clipped(str(value)).casefold(), choices)]
    message = f"Unknown {what} {clipped(repr(value))}."
    if nearest:
        message += f" Did you mean {' or '.join(nearest)}?"
    all_choices = ", ".join(choices.values())
    if 0 < len(all_choices) <= MAX_CHOICES_LENGTH:
        message += f" Valid values: {all_choices}."
    return UsageError(message)
