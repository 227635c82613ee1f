"""Sources that the user names: files, folders and URLs."""

from pathlib import Path

from bmfkit.datasets.declaration import Wanted
from bmfkit.errors import NotFoundError, UsageError
from bmfkit.fetch.offers import Check, Offer, OfferedFile, local_file
from bmfkit.tables.unpacking import list_files
from bmfkit.vintage import vintage_in


def given_source(wanted: Wanted, check: Check) -> Offer:
    files = [file for source in wanted.sources for file in _offered(source, wanted, check)]
    named = set(map(_month_of, files))
    if not wanted.month and (len(named) > 1 or not all(named)):
        raise UsageError("The source's name does not say which month it is. Give --year and --month.")
    kind = "url" if any("://" in source for source in wanted.sources) else "local"
    return Offer(wanted.month or named.pop(), kind, files)


def _month_of(file: OfferedFile) -> str:
    """The month is in the file's name or its folder's, or else in a web server's Last-Modified."""
    posted = file.modified if file.location.startswith("http") else None  # S3 has only the day of an upload
    return vintage_in(file.name) or vintage_in(Path(file.location).parent.name) or (posted or "")[:7]


def _offered(source: str, wanted: Wanted, check: Check) -> list[OfferedFile]:
    if source.startswith(("http://", "https://")):
        from bmfkit.fetch.web import web_file

        return [web_file(source, check, progress=wanted.progress)]
    if not source.startswith("s3://"):
        return [local_file(path) for path in list_files(source)]
    from bmfkit.fetch import s3

    is_public = source.startswith(f"s3://{wanted.endpoints.bucket}/")
    for anonymous in [True] if is_public else [True, False]:
        filesystem = s3.connect(wanted.endpoints, anonymous=anonymous, reading=source)
        if file := s3.s3_file(filesystem, source, check, progress=wanted.progress):
            return [file]
    raise NotFoundError(f"{source} is missing or refused. Give the key of one file.")
