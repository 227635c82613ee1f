"""The addresses of the IRS and of NCCS's bucket."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any
from urllib.parse import urlsplit


class _Default(str):
    """An address that nobody chose, so that a workspace's settings may."""


def _setting(variable: str, default: str | None) -> Any:
    return field(default_factory=lambda: os.environ.get(variable) or (default and _Default(default)))


@dataclass(frozen=True)
class Endpoints:
    """Where to fetch from. Each comes from the call, else the environment, else bmfkit.toml, else the default."""

    irs_url: str = _setting("BMFKIT_IRS_URL", "https://www.irs.gov/pub/irs-soi")
    bucket: str = _setting("BMFKIT_BUCKET", "nccsdata")
    raw_prefix: str = _setting("BMFKIT_RAW_PREFIX", "raw/bmf")
    legacy_prefix: str = _setting("BMFKIT_LEGACY_PREFIX", "legacy/bmf")
    s3_endpoint: str | None = _setting("BMFKIT_S3_ENDPOINT", None)
    lists_url: str = _setting("BMFKIT_LISTS_URL", "https://apps.irs.gov/pub/epostcard")

    def chosen(self) -> dict[str, str]:
        """Those that the call or the environment set."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, _Default | None)}

    def over(self, settings: Mapping[str, str]) -> "Endpoints":
        merged = replace(self, **{**settings, **self.chosen()})
        if isinstance(merged.lists_url, _Default) and not isinstance(merged.irs_url, _Default):
            return replace(merged, lists_url=_Default(merged.irs_url))  # a mirror or a stand-in is for all of the IRS
        return merged


NAMES = [each.name for each in fields(Endpoints)]


def without_secrets(location: str) -> str:
    """A URL without its password and query, which may hold a token. Anything else is returned as it is."""
    if "://" not in location:
        return location
    parts = urlsplit(location)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
