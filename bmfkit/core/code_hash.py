"""Hashes of bmfkit's own source, which key everything that is cached: checkpoints, indexes and report pages.

The files are read once, at import, because a notebook keeps running old code after the files on disk have changed.
"""

from bmfkit.core.files import PACKAGE, digest

#: A bundled stage owns transforms/NAME.py or transforms/NAME/. No stage imports another, and `make lint` checks that.
STAGE_NAMES = ("identity", "classification", "activity", "temporal", "financial", "filing")


def _read_sources() -> dict[str, str]:
    """Hash each source file. The files are read as text, so that git's conversion of line endings changes no hash."""
    paths = [*PACKAGE.rglob("[!.]*.py"), *PACKAGE.rglob("[!.]*.html")]
    return {path.relative_to(PACKAGE).as_posix(): digest(path.read_text(encoding="utf-8")) for path in paths}


def _owning_stage(file: str) -> str | None:
    for name in STAGE_NAMES:
        if file == f"transforms/{name}.py" or file.startswith(f"transforms/{name}/"):
            return name
    return None


def _hash_of_files_owned_by(stage: str | None) -> str:
    return digest({file: content for file, content in _SOURCES.items() if _owning_stage(file) == stage})


def stage_hash(name: str) -> str:
    """Hash a bundled stage's own files, plus the shared code."""
    return digest([_hash_of_files_owned_by(name), SHARED_HASH])


_SOURCES = _read_sources()
#: The hash of the whole package.
PACKAGE_HASH = digest(_SOURCES)
#: The hash of every file that no stage owns.
SHARED_HASH = _hash_of_files_owned_by(None)
