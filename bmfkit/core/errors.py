"""Expected failures. Each message says what is wrong and what to do; the command prints it without a traceback."""

import difflib
import inspect
import logging
import traceback
import warnings
from collections.abc import Iterable
from itertools import takewhile

from bmfkit.core.wording import clipped

LONGEST_LINE, MOST_LINES = 900, 40
notes, citations = logging.getLogger("bmfkit.notes"), logging.getLogger("bmfkit.citations")


class BmfError(Exception):
    """Base of every failure that bmfkit expects."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        """Messages quote users' files, which can hold anything."""
        super().__init__("\n".join(clipped(line, LONGEST_LINE) for line in message.splitlines()[:MOST_LINES]))


class UsageError(BmfError, ValueError):
    """The call itself is wrong: an unknown name, an impossible value, a file that is not there."""

    exit_code = 2


class DataError(BmfError, ValueError):
    """A file cannot be trusted or understood."""


class NotFoundError(BmfError, LookupError):
    """The workspace or the source does not hold what was asked for."""


class TransferError(BmfError):
    """A download or an upload failed."""


class GateError(BmfError):
    """A quality gate failed, so nothing was published."""


class BmfWarning(UserWarning):
    """The answer is right, but covers less than it may seem to."""


def warn(message: str) -> None:
    """Warn at the caller's own line. Python shows a warning once for each line, and every answer must carry its own."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = list(takewhile(lambda frame: str(frame.f_globals.get("__name__")).startswith("bmfkit."), frames))
    warnings.warn(clipped(message, LONGEST_LINE), BmfWarning, stacklevel=len(ours) + 1)


def note(message: str) -> None:
    """Something that a person at the terminal should hear, and that calls for no action. The library only logs it."""
    notes.info(clipped(message, LONGEST_LINE))


def cite(message: str) -> None:
    """What an answer rests on. The command prints it under a table, and the library only logs it."""
    citations.info(message)


def unknown_value(what: str, value: object, valid: Iterable[str]) -> UsageError:
    """An error that suggests the nearest valid values, and lists them all when they are few."""
    choices = {choice.casefold(): clipped(choice) for choice in valid}
    nearest = [choices[match] for match in difflib.get_close_matches(clipped(str(value)).casefold(), choices)]
    message = f"Unknown {what} {clipped(repr(value))}."
    if nearest:
        message += f" Did you mean {' or '.join(nearest)}?"
    if 0 < len(every := ", ".join(choices.values())) <= 600:
        message += f" Valid values: {every}."
    return UsageError(message)
