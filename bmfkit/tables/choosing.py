"""Which of a file's tables are read, where it has several sheets or packed files. None is passed over in silence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from bmfkit.errors import BmfError, UsageError, note, unknown, warn
from bmfkit.tables.records import EmptyTable
from bmfkit.tables.unpacking import Member
from bmfkit.wording import listed

T = TypeVar("T")


class NoFit(BmfError):
    """A table is of something else. Alone, that is the `error`; among others that fit, it is passed over."""

    def __init__(self, reason: str, error: BmfError) -> None:
        super().__init__(reason)
        self.error = error


@dataclass(frozen=True)
class Choice(Generic[T]):
    read: Mapping[Member, T]
    passed_over: Mapping[Member, str]  # with the reason

    def tell(self) -> None:
        names = [repr(member.inner) for member in self.read]
        message = f"From {next(iter(self.read)).path.name}, read {listed(names, most=12)}."
        if self.passed_over:
            warn(f"{message} Passed over {_reasons(self.passed_over)}.")
        elif len(names) > 1:
            note(message)


def choose(members: Sequence[Member], read: Callable[[Member], T], sheets: Sequence[str] = ()) -> Choice[T]:
    """Read the sheets that are asked for, or else every visible table that fits. `read` raises NoFit for the others."""
    asked = [_named(members, sheet) for sheet in sheets]
    found: dict[Member, T] = {}
    passed_over = {} if asked else {member: member.obstacle for member in members if member.obstacle}
    misfits: list[BmfError] = []
    empties: list[BmfError] = []
    for member in dict.fromkeys(asked) or [member for member in members if not member.obstacle]:
        try:
            found[member] = read(member)
        except EmptyTable as error:
            empties.append(error)
        except NoFit as misfit:
            passed_over[member] = str(misfit)
            misfits.append(misfit.error)
    errors = [*misfits, *empties]
    if found and not (asked and errors):
        return Choice(found, passed_over)
    if asked or len(passed_over) == len(misfits) <= 1:
        raise errors[0]
    summary = f"Nothing in {members[0].path.name} fits: {_reasons(passed_over)}. To read one of them, give --sheet."
    raise type(errors[0])(f"{summary} {errors[0]}") if errors else UsageError(summary)


def _reasons(passed_over: Mapping[Member, str]) -> str:
    return listed((f"{member.inner!r} ({reason})" for member, reason in passed_over.items()), most=12)


def _named(members: Sequence[Member], sheet: str) -> Member:
    if members[0].kind != "xlsx":
        raise UsageError(f"{members[0].path.name} is not a workbook, so it has no sheet {sheet!r}.")
    by_name = {str(member.inner).strip().casefold(): member for member in members}
    if member := by_name.get(sheet.strip().casefold()):
        return member
    raise unknown(f"sheet of {members[0].path.name}:", sheet, (str(member.inner) for member in members))
