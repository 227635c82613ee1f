"""A vintage is replaced from another source, or by another scope, only when the user says so."""

from bmfkit.errors import UsageError
from bmfkit.pipeline.build import Build
from bmfkit.store import raw_copies

ADVICE = "To replace it, add --replace (replace=True). To keep both, use another --root."


def check_source(build: Build) -> None:
    """New content at the same place is a reissue, and the same content from anywhere is no change."""
    existing, source = build.existing, build.source
    if not existing or build.options.replace or existing.source["sha256"] == source.sha256:
        return
    captures = raw_copies.captures(build.workspace, build.vintage)
    places = [capture.locations for capture in captures if capture.sha256 == existing.source["sha256"]]
    if source.locations not in places:
        before = places[-1][0] if places else existing.source["kind"]
        raise UsageError(
            f"{build.vintage} was built from another source ({before}), not {source.locations[0]}. {ADVICE}"
        )


def check_scope(build: Build) -> None:
    existing, scope = build.existing, build.evidence.scope
    if existing and not build.options.replace and existing.scope != scope:
        raise UsageError(f"{build.vintage} covers {existing.scope}, but this source covers {scope}. {ADVICE}")
