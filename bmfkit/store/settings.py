"""A workspace's bmfkit.toml."""

import tomllib
from dataclasses import dataclass, field, fields

import msgspec

from bmfkit.errors import UsageError, unknown
from bmfkit.fetch import endpoints
from bmfkit.store.workspace import Workspace


@dataclass(frozen=True)
class Settings:
    """Paths are from the root."""

    lookups: str | None = None
    transforms: list[str] | str | None = None
    outputs: list[str] | str | None = None
    tolerances: dict[str, float] = field(default_factory=dict)
    endpoints: dict[str, str] = field(default_factory=dict)


def settings_of(workspace: Workspace) -> Settings:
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
        (f"{path.name} under [endpoints]", settings.endpoints, endpoints.NAMES),
    ):
        for key in keys:
            if key not in valid:
                raise unknown(f"key in {place}:", key, valid)
    return settings
