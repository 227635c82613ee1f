"""The lookups in force in a workspace: the bundled ones, under those of bmfkit.toml, under any kept from --lookups."""

import tomllib
from dataclasses import dataclass, field, fields

import msgspec
import polars as pl

from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.core.wording import listed
from bmfkit.download import source
from bmfkit.lookups import BUNDLED, ONLY_BUNDLED, Lookups, LookupSource, bundled, load_lookups
from bmfkit.workspace import documents
from bmfkit.workspace.paths import Workspace

# A workspace's bmfkit.toml.


@dataclass(frozen=True)
class Settings:
    """Paths are from the root."""

    lookups: str | None = None
    transforms: list[str] | str | None = None
    outputs: list[str] | str | None = None
    tolerances: dict[str, float] = field(default_factory=dict)
    endpoints: dict[str, str] = field(default_factory=dict)


def read_settings(workspace: Workspace) -> Settings:
    path = workspace.settings
    if not path.exists():
        return Settings()
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        settings = msgspec.convert(given, Settings)
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from error
    for place, keys, valid in (
        (path.name, given, [each.name for each in fields(Settings)]),
        (f"{path.name} under [endpoints]", settings.endpoints, source.NAMES),
    ):
        for key in keys:
            if key not in valid:
                raise unknown_value(f"key in {place}:", key, valid)
    return settings


@dataclass(frozen=True)
class _Kept:
    tables: dict[str, list[dict[str, str | None]]]


def workspace_lookups(workspace: Workspace, given: LookupSource = None) -> Lookups:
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


def save_lookups(workspace: Workspace, lookups: Lookups) -> None:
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
    named = read_settings(workspace).lookups
    return BUNDLED if named in (None, ONLY_BUNDLED) else load_lookups(workspace.resolve(str(named)))


def _kept(workspace: Workspace) -> Lookups:
    if not workspace.kept_lookups.exists():
        return BUNDLED
    kept = documents.read(workspace.kept_lookups, _Kept, if_damaged="Delete it, and give --lookups again.")
    return load_lookups({name: pl.DataFrame(rows, bundled(name).schema) for name, rows in kept.tables.items()})
