"""Recording what a call was asked and which data it used, so that a workbook can name its source and its filters."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

#: A `ParamSpec` would lose the default of a generic call's type variable.
Call = TypeVar("Call", bound=Callable[..., Any])


@dataclass
class Provenance:
    """Where a result came from."""

    call: str = ""  # the name of the library call or the command
    arguments: dict[str, Any] = field(default_factory=dict)
    manifests: list[Any] = field(default_factory=list)  # the `Manifest` of each vintage that was used
    notes: list[str] = field(default_factory=list)  # other sources, such as that of the populations


_current: ContextVar[Provenance | None] = ContextVar("provenance", default=None)


def current_provenance() -> Provenance:
    """Return the record of the call that is under way. Outside any recorded call, return an empty record."""
    return _current.get() or Provenance()


@contextmanager
def recording(call: str, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Start the record of a call. A call inside another call adds its sources to the outer call's record."""
    token = _current.set(_current.get() or Provenance(call, dict(arguments)))
    try:
        yield
    finally:
        _current.reset(token)


def recorded(call: Call) -> Call:
    """Decorate a public call that can write a workbook. Every command is recorded without this."""
    signature = inspect.signature(call)
    defaults = {name: each.default for name, each in signature.parameters.items()}

    @functools.wraps(call)
    def with_recording(*args: Any, **keywords: Any) -> Any:
        given = dict(zip(defaults, args, strict=False)) | keywords
        chosen = {name: value for name, value in given.items() if value is not defaults.get(name)}
        with recording(call.__name__, chosen):
            return call(*args, **keywords)

    return cast(Call, with_recording)
