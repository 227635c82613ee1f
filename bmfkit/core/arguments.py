"""Reading the arguments of public calls, and naming them in messages."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from bmfkit.core.errors import SignatureError

P = ParamSpec("P")
Options = TypeVar("Options")
Result = TypeVar("Result")

WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]*)\.0*")

# A global and not a context variable, because downloads and backfills raise their errors on other threads.
_is_command = False


def as_list(value: Any, *, split: bool = False) -> list[Any]:
    """Turn None, one value or several values into a list. With `split`, the string "WY,MT" gives two values."""
    if value is None:
        return []
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    values = [value] if is_single else list(value)
    if not split:
        return values
    parts: list[Any] = []
    for item in values:
        if isinstance(item, str):
            parts.extend(part.strip() for part in item.split(","))
        else:
            parts.append(item)
    return parts


def whole_as_int(value: object) -> object:
    """Convert a whole number to `int`. pandas holds a column of codes as floats, like 4.0, if any code is missing."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if whole := WHOLE_FLOAT.fullmatch(str(value)):
        return int(whole[1])
    return value


@contextmanager
def naming_options() -> Iterator[None]:
    """Make `option` give command-line options instead of keyword arguments. The command runs inside this."""
    global _is_command
    _is_command = True
    try:
        yield
    finally:
        _is_command = False


def option(keyword: str, value: str | bool | None = None, *, flag: str | None = None) -> str:
    """Name an argument in a message the way the user would type it.

    From Python this gives `source=`, `accept="GATE"`, `replace=True` or `strict=False`. From the command it gives
    `--source`, `--accept GATE`, `--replace` or `--no-strict`. Pass `flag` if the option has another name than the
    keyword, as `--from` does for `start`.
    """
    if not _is_command:
        if value is None:
            return f"{keyword}="
        if isinstance(value, bool):
            return f"{keyword}={value}"
        return f'{keyword}="{value}"'
    name = keyword.replace("_", "-")
    if value is False:
        return flag or f"--no-{name}"
    flag = flag or f"--{name}"
    return f"{flag} {value}" if isinstance(value, str) else flag


def takes_options(kind: Callable[P, Options]) -> Callable[[Callable[[Options], Result]], Callable[P, Result]]:
    """Give a public call the fields of an options class as its arguments, so that each option is declared once."""

    def decorate(function: Callable[[Options], Result]) -> Callable[P, Result]:
        returns = inspect.signature(function).return_annotation
        signature = inspect.signature(kind).replace(return_annotation=returns)

        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:  # name the call, and not its options class
                raise SignatureError(f"{function.__name__}() {error}") from None
            return function(kind(*arguments, **keywords))

        vars(call)["__signature__"] = signature
        return call

    return decorate
