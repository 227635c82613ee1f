"""What a user has configured in a workspace: bmfkit.toml, and the lookup tables saved from earlier runs.

Lookup tables come in layers, each overriding the one before: the bundled tables, those that bmfkit.toml names, those
that the workspace has saved, and those given to the current call.
"""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import msgspec
import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.core.wording import listed
from bmfkit.download.source import Endpoints
from bmfkit.lookups import BUNDLED, ONLY_BUNDLED, Lookups, LookupSource, bundled, load_lookups
from bmfkit.workspace import documents
from bmfkit.workspace.paths import Workspace


@dataclass(frozen=True)
class Settings:
    """The contents of bmfkit.toml. Paths are relative to the root."""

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
    _refuse_unknown_keys(given, Settings, path.name)
    _refuse_unknown_keys(settings.endpoints, Endpoints, f"{path.name} under [endpoints]")
    return settings


def _refuse_unknown_keys(keys: Iterable[str], kind: type[Settings | Endpoints], where: str) -> None:
    valid = [each.name for each in fields(kind)]
    for key in keys:
        if key not in valid:
            raise unknown_value(f"key in {where}:", key, valid)


@dataclass(frozen=True)
class _SavedLookups:
    tables: dict[str, list[dict[str, str | None]]]


def workspace_lookups(workspace: Workspace, given: LookupSource = None) -> Lookups:
    """Combine the layers of lookup tables. If `given` is "bundled", only the bundled tables are used."""
    if given == ONLY_BUNDLED:
        return BUNDLED
    configured = _configured_lookups(workspace)
    saved = _saved_lookups(workspace)
    new = load_lookups(given)

    overridden = []
    for name in sorted(configured.overrides):
        is_saved_table_used = name in saved.overrides and name not in new.overrides
        if is_saved_table_used and _differs(name, configured, BUNDLED) and _differs(name, configured, saved):
            overridden.append(name)
    if overridden:
        warn(
            f"Using the {listed(overridden)} lookups saved by an earlier run, instead of those that "
            f"{workspace.settings.name} names. "
            f"To discard the saved lookups, run once with {option('lookups', ONLY_BUNDLED)}."
        )
    overrides = {**configured.overrides, **saved.overrides, **new.overrides}
    return Lookups(overrides) if overrides else BUNDLED


def save_lookups(workspace: Workspace, lookups: Lookups) -> None:
    """Save the tables that differ from those that the workspace would otherwise use, for later runs."""
    configured = _configured_lookups(workspace)
    tables = {}
    for name in sorted(lookups.overrides):
        rows = lookups.own_rows(name)
        if rows.height and _differs(name, lookups, configured):
            tables[name] = rows.to_dicts()
    reverting = [name for name in configured.overrides if name not in tables and _differs(name, lookups, configured)]
    if reverting:
        warn(
            f"Later runs will again use the {listed(reverting)} lookups that {workspace.settings.name} names. "
            "To stop using them, edit that file."
        )
    documents.write(workspace.kept_lookups, _SavedLookups(tables))


def _differs(name: str, one: Lookups, other: Lookups) -> bool:
    return one.digest(name) != other.digest(name)


def _configured_lookups(workspace: Workspace) -> Lookups:
    path = read_settings(workspace).lookups
    if path is None or path == ONLY_BUNDLED:
        return BUNDLED
    return load_lookups(workspace.resolve(path))


def _saved_lookups(workspace: Workspace) -> Lookups:
    if not workspace.kept_lookups.exists():
        return BUNDLED
    advice = f"Delete it, and give {option('lookups')} again."
    saved = documents.read(workspace.kept_lookups, _SavedLookups, if_damaged=advice)
    return load_lookups({name: pl.DataFrame(rows, bundled(name).schema) for name, rows in saved.tables.items()})
