"""The addresses of the IRS and of NCCS's bucket."""

import os
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit


def _setting(variable: str, default: str | None) -> Any:
    return field(default_factory=lambda: os.environ.get(variable) or default)


@dataclass(frozen=True)
class Endpoints:
    """Where to fetch from. Each address comes from the call, else its environment variable, else the default."""

    irs_url: str = _setting("BMFKIT_IRS_URL", "https://www.irs.gov/pub/irs-soi")
    bucket: str = _setting("BMFKIT_BUCKET", "nccsdata")
    raw_prefix: str = _setting("BMFKIT_RAW_PREFIX", "raw/bmf")
    legacy_prefix: str = _setting("BMFKIT_LEGACY_PREFIX", "legacy/bmf")
    s3_endpoint: str | None = _setting("BMFKIT_S3_ENDPOINT", None)


def without_secrets(location: str) -> str:
    """A URL without its password and query, which may hold a token. Anything else is returned as it is."""
    if "://" not in location:
        return location
    parts = urlsplit(location)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
