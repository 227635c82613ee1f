"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bmfkit.core.errors import UsageError
from bmfkit.query.filter_spec import FILTER_HELP, FILTER_TYPES


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Root = Annotated[Path | None, Option(help="The workspace. Default: $BMFKIT_ROOT, else the current folder.")]
Vintage = Annotated[str | None, Option(metavar="YYYY-MM", help="Default: the newest that passed.")]
Dataset = Annotated[str, Option(metavar="NAME", help="bmf, pub78 or revocations.")]
Datasets = Annotated[str | None, Option(metavar="NAME", help="bmf, pub78, revocations or all.")]
AnyVintage = Annotated[str | None, Option(metavar="YYYY-MM", help="Default: all.")]
AsOf = Annotated[str | None, Option(metavar="DATE", help="Use the vintage that was in force on this date.")]
Columns = Annotated[
    list[str] | None, Option(metavar="A,B", help="The columns to give, or all. See `bmfkit dictionary`.")
]
OutputFormat = Annotated[Format, Option("--format", help="How to print it.")]
Output = Annotated[Path | None, Option("--output", "-o", help="Write to a .csv, .parquet, .xlsx or .dta file instead.")]
Lookups = Annotated[
    str | None,
    Option(
        metavar="FILE.xlsx|FOLDER|bundled", help="Override lookup tables and extend word lists. `bundled` undoes it."
    ),
]
CheckpointDir = Annotated[Path | None, Option(help="Where the checkpoints are. Default: checkpoints/ under the root.")]
Strict = Annotated[bool, Option(help="With --no-strict, a failed gate is recorded but does not stop the run.")]
Accept = Annotated[list[str] | None, Option(metavar="GATE", help="Pass this gate, and record that. May be repeated.")]
Tolerance = Annotated[list[str] | None, Option(metavar="GATE=NUMBER", help="Set a gate's tolerance. May be repeated.")]
Outputs = Annotated[
    list[str] | None, Option(metavar="A,B", help="Of parquet, csv and intermediate. A vintage keeps those that it has.")
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="In CSV, put no apostrophe before text that looks like a formula.")
]
Sheet = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Read this sheet. May be repeated. Default: every visible one that fits."),
]
Headings = Annotated[
    list[str] | None,
    Option("--column", metavar="HEADING=NAME", help='The IRS column that a heading holds, like "Postal code=ZIP".'),
]
On = Annotated[str | None, Option(help="Your table's EIN column. Default: the only one that fits.")]
Name = Annotated[
    str | None, Option(metavar="COLUMN", help="Your table's column of names. Default: by its heading. '' for none.")
]
By = Annotated[
    list[str] | None, Option(metavar="A,B", help="Group by filter names, like state,subsector, or any columns.")
]
Sort = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Amounts and counts sort largest first. A + or - before a name chooses."),
]
Limit = Annotated[int | None, Option(help="Keep only the first rows.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be done, and write nothing.")]
Yes = Annotated[bool, Option("--yes", help="Delete them.")]
Force = Annotated[bool, Option("--force", help="Recompute everything, even what is fresh.")]
Replace = Annotated[
    bool, Option("--replace", help="Let a source that is no reissue and no wider take a vintage's place.")
]
LastKnown = Annotated[bool, Option("--last-known", help="Also find organizations that have left.")]


def _filter_option(name: str) -> Any:
    """Return the annotation that makes an option of a filter. The library parses the values, so they stay text."""
    text, metavar = FILTER_HELP[name]
    if FILTER_TYPES[name] == bool | None:
        return Annotated[bool | None, Option(f"--{name}/--no-{name}", help=text)]
    if FILTER_TYPES[name] == float | None:
        return _one(metavar, text)
    if "," not in metavar:  # the values can contain commas, so commas cannot separate them
        text += " May be repeated."
    return Annotated[list[str] | None, Option(metavar=metavar, help=text)]


def _one(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


FILTERS = {name: _filter_option(name) for name in FILTER_HELP}
ENDPOINTS = {
    "irs_url": _one("URL", "The folder of the IRS's files. Or $BMFKIT_IRS_URL."),
    "lists_url": _one("URL", "That of Publication 78 and the revocations. Or $BMFKIT_LISTS_URL."),
    "bucket": _one("NAME", "NCCS's bucket. Or $BMFKIT_BUCKET."),
    "raw_prefix": _one("PREFIX", "Where its monthly files are. Or $BMFKIT_RAW_PREFIX."),
    "legacy_prefix": _one("PREFIX", "Where its legacy files are. Or $BMFKIT_LEGACY_PREFIX."),
    "s3_endpoint": _one("URL", "Another S3 service. Or $BMFKIT_S3_ENDPOINT."),
}
PLACE = {
    part: _one("COLUMN", f"Your table's {part} column. Default: by its heading. '' for none.")
    for part in ("street", "city", "state", "zip")
}
Command = Callable[..., None]


def _bundle(parameter: str, options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command all of these options. It receives those that are set as one dict, under `parameter`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**arguments: Any) -> None:
            chosen = {name: value for name in options if (value := arguments.pop(name)) is not None}
            command(**arguments, **{parameter: chosen})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [
            each.replace(kind=keyword)
            for name, each in inspect.signature(command).parameters.items()
            if name != parameter
        ]
        added = [inspect.Parameter(name, keyword, default=None, annotation=option) for name, option in options.items()]
        vars(bundled)["__signature__"] = inspect.Signature(own + added)
        bundled.__annotations__ = {each.name: each.annotation for each in own + added}
        return bundled

    return decorate


with_filters = _bundle("filters", FILTERS)
with_place = _bundle("place", PLACE)
with_endpoints = _bundle("endpoints", ENDPOINTS)


def pairs(texts: list[str] | None, option: str, *, from_end: bool = False) -> dict[str, str]:
    for text in texts or []:
        if "=" not in text:
            raise UsageError(f"{option} takes NAME=VALUE, not {text!r}.")
    return dict(text.rsplit("=", 1) if from_end else text.split("=", 1) for text in texts or [])


def headings(texts: list[str] | None) -> dict[str, str]:
    return pairs(texts, "--column", from_end=True)


def tolerances(texts: list[str] | None) -> dict[str, float]:
    given = pairs(texts, "--tolerance")
    try:
        return {name: float(value[:-1]) / 100 if value.endswith("%") else float(value) for name, value in given.items()}
    except ValueError as error:
        raise UsageError("A tolerance is a number, like nation_shrinks=0.1 or nation_shrinks=10%.") from error
