"""The lookups in force in a workspace: the bundled ones, under those of bmfkit.toml, under any kept from --lookups."""

from dataclasses import dataclass

import polars as pl

from bmfkit.errors import warn
from bmfkit.lookups import BUNDLED, ONLY_BUNDLED, Lookups, LookupSource, bundled, load_lookups
from bmfkit.store import documents
from bmfkit.store.settings import settings_of
from bmfkit.store.workspace import Workspace
from bmfkit.wording import listed


@dataclass(frozen=True)
class _Kept:
    tables: dict[str, list[dict[str, str | None]]]


def in_force(workspace: Workspace, given: LookupSource = None) -> Lookups:
    """Tables that are `given` take the place of those of the same name. "bundled" sets all others aside."""
    if given == ONLY_BUNDLED:
        return BUNDLED
    from_file, kept, new = _from_settings(workspace), _kept(workspace), load_lookups(given)
    shadowed = set(from_file.overrides) & set(kept.overrides) - set(new.overrides)
    if hidden := [
        name for name in sorted(shadowed) if _differs(name, from_file, BUNDLED) and _differs(name, from_file, kept)
    ]:
        warn(
            f"The workspace keeps {listed(hidden)} from an earlier --lookups, and uses that instead of what "
            f"{workspace.settings.name} names. To forget it, run once with --lookups bundled."
        )
    overrides = {**from_file.overrides, **kept.overrides, **new.overrides}
    return Lookups(overrides) if overrides else BUNDLED


def keep(workspace: Workspace, lookups: Lookups) -> None:
    """Keep what makes these differ from the tables that the workspace would have without them."""
    from_file = _from_settings(workspace)
    differing = [name for name in lookups.overrides if _differs(name, lookups, from_file)]
    tables = {name: rows.to_dicts() for name in sorted(differing) if (rows := lookups.own_rows(name)).height}
    if reverting := [name for name in from_file.overrides if name not in tables and _differs(name, lookups, from_file)]:
        warn(
            f"Later runs will use {listed(reverting)} as {workspace.settings.name} has it. To stop that, edit the file."
        )
    documents.write(workspace.kept_lookups, _Kept(tables))


def _differs(name: str, one: Lookups, other: Lookups) -> bool:
    return one.digest(name) != other.digest(name)


def _from_settings(workspace: Workspace) -> Lookups:
    named = settings_of(workspace).lookups
    return BUNDLED if named in (None, ONLY_BUNDLED) else load_lookups(workspace.resolve(str(named)))


def _kept(workspace: Workspace) -> Lookups:
    if not workspace.kept_lookups.exists():
        return BUNDLED
    kept = documents.read(workspace.kept_lookups, _Kept, if_damaged="Delete it, and give --lookups again.")
    return load_lookups({name: pl.DataFrame(rows, bundled(name).schema) for name, rows in kept.tables.items()})
