"""Options that several commands share, as annotations for their parameters."""

import functools
import inspect
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bmfkit.core.errors import UsageError
from bmfkit.query.filter_spec import FILTER_HELP, FILTER_TYPES

Command = Callable[..., None]


class Format(StrEnum):
    """How a table is printed."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Root = Annotated[
    str | None,  # not a Path, which would alter a URL
    Option(
        metavar="FOLDER|URL",
        help="The workspace folder, or the URL of a published workspace. Default: $BMFKIT_ROOT or the current folder.",
    ),
]
Publish = Annotated[
    str | None,
    Option(
        metavar="s3://BUCKET[/PREFIX]",
        help="Upload the built data to S3. Others can then query it by passing this URL to --root.",
    ),
]
Vintage = Annotated[
    str | None, Option(metavar="YYYY-MM", help="The month to use. Default: the newest that passed its checks.")
]
Dataset = Annotated[
    str,
    Option(
        metavar="NAME", help="The IRS list to use: bmf (Business Master File), pub78 (Publication 78) or revocations."
    ),
]
Datasets = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The IRS list to use: bmf (Business Master File), pub78 (Publication 78), revocations or all.",
    ),
]
AnyVintage = Annotated[
    str | None, Option(metavar="YYYY-MM", help="Limit the command to this month. Default: every month.")
]
AsOf = Annotated[str | None, Option(metavar="DATE", help="Use the vintage that was current on this date.")]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="The columns to include, or `all`. Short names like city also work. "
        "`bmfkit dictionary` lists the columns.",
    ),
]
OutputFormat = Annotated[Format, Option("--format", help="How to print the result.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="Write the result to a .csv, .parquet, .xlsx or .dta file instead of printing it."),
]
Lookups = Annotated[
    str | None,
    Option(
        metavar="FILE.xlsx|FOLDER|bundled",
        help="Your own code labels and additions to the word lists (see `bmfkit lookups`). "
        "Pass `bundled` to use only bmfkit's built-in tables.",
    ),
]
CheckpointDir = Annotated[
    Path | None, Option(help="The folder for checkpoints. Default: checkpoints/ in the workspace.")
]
Strict = Annotated[
    bool, Option(help="With --no-strict, a failed gate (quality check) is recorded but does not stop the run.")
]
Accept = Annotated[
    list[str] | None,
    Option(
        metavar="GATE", help="Continue even if this gate fails. The report marks the gate as accepted. May be repeated."
    ),
]
Tolerance = Annotated[
    list[str] | None,
    Option(
        metavar="GATE=NUMBER", help="Change the limit at which a gate fails, like state_shrinks=0.3. May be repeated."
    ),
]
Outputs = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="The files to write: any of parquet, csv and intermediate (raw and derived columns together). "
        "Existing outputs are kept.",
    ),
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="In CSV, do not put an apostrophe before text that looks like a formula.")
]
Sheet = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Read this sheet. May be repeated. Default: every visible sheet that has the required columns.",
    ),
]
Headings = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="HEADING=NAME", help='Map a heading in your file to an IRS column, like "Postal code=ZIP".'
    ),
]
On = Annotated[
    str | None, Option(metavar="COLUMN", help="The EIN column in your table. By default, bmfkit detects it.")
]
Name = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="The column of organization names in your table. By default, bmfkit detects it. Pass '' to use no column.",
    ),
]
By = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The columns to group by. Short names like size, age, subsector and county also work."),
]
Sort = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="The columns to sort by. Amounts and counts sort largest first. "
        "Prefix + for ascending or - for descending.",
    ),
]
Limit = Annotated[int | None, Option(help="Keep only this many rows.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would be done, without writing anything.")]
Yes = Annotated[bool, Option("--yes", help="Delete the files. Without this option, only list them.")]
Force = Annotated[bool, Option("--force", help="Recompute everything, even if it is up to date.")]
Replace = Annotated[
    bool,
    Option(
        "--replace",
        help="Overwrite a month that was built from a different source. "
        "You do not need this for a corrected file from the same location, or for a source that adds states.",
    ),
]
LastKnown = Annotated[bool, Option("--last-known", help="Also find organizations that are no longer listed.")]


def _filter_option(name: str) -> Any:
    """Return the annotation that makes an option of a filter. The library parses the values, so they stay text."""
    text, metavar = FILTER_HELP[name]
    if FILTER_TYPES[name] == bool | None:
        return Annotated[bool | None, Option(f"--{name}/--no-{name}", help=text)]
    if FILTER_TYPES[name] == float | None:
        return _text_option(metavar, text)
    if "," not in metavar:  # the values can contain commas, so commas cannot separate them
        text += " May be repeated."
    return Annotated[list[str] | None, Option(metavar=metavar, help=text)]


def _text_option(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


FILTERS = {name: _filter_option(name) for name in FILTER_HELP}
ENDPOINTS = {
    "irs_url": _text_option("URL", "Where to download the IRS's BMF files. You can also set $BMFKIT_IRS_URL."),
    "lists_url": _text_option(
        "URL", "Where to download Publication 78 and the revocation list. You can also set $BMFKIT_LISTS_URL."
    ),
    "bucket": _text_option("NAME", "The S3 bucket of the NCCS archive. You can also set $BMFKIT_BUCKET."),
    "raw_prefix": _text_option(
        "PREFIX", "The path to the monthly files in that bucket. You can also set $BMFKIT_RAW_PREFIX."
    ),
    "legacy_prefix": _text_option(
        "PREFIX", "The path to the legacy files (1989 to 2022) in that bucket. You can also set $BMFKIT_LEGACY_PREFIX."
    ),
    "s3_endpoint": _text_option(
        "URL", "The URL of an S3-compatible service to use instead of AWS. You can also set $BMFKIT_S3_ENDPOINT."
    ),
}
PLACE = {
    part: _text_option(
        "COLUMN", f"The {part} column in your table. By default, bmfkit detects it. Pass '' to use no column."
    )
    for part in ("street", "city", "state", "zip")
}


def option_group(parameter: str, options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Return a decorator that adds these options to a command.

    The command receives the options that were given as one dict, in its argument named `parameter`.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in options}
            arguments[parameter] = {name: value for name, value in values.items() if value is not None}
            command(**arguments)

        # typer builds the options from the signature and the annotations.
        keyword_only = inspect.Parameter.KEYWORD_ONLY
        own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=keyword_only) for each in own if each.name != parameter]
        for name, annotation in options.items():
            parameters.append(inspect.Parameter(name, keyword_only, default=None, annotation=annotation))
        vars(with_options)["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate


with_filters = option_group("filters", FILTERS)
with_endpoints = option_group("endpoints", ENDPOINTS)


def check_format_fits(output: Path | None, format: Format, default: Format = Format.TABLE) -> None:
    """Reject a --format that would be ignored, because an output file's name decides its format."""
    if output and format != default and output.suffix.lower() != f".{format}":
        raise UsageError(
            f"--format {format} applies only to printed results. "
            f"The extension of {output} decides its format, so remove --format."
        )


def pairs(texts: list[str] | None, flag: str, *, from_end: bool = False) -> dict[str, str]:
    """Parse the NAME=VALUE texts of a repeated option. With `from_end`, the name can contain an equals sign."""
    parsed = {}
    for text in texts or []:
        name, equals, value = text.rpartition("=") if from_end else text.partition("=")
        if not equals:
            raise UsageError(f"{flag} takes NAME=VALUE, not {text!r}.")
        parsed[name] = value
    return parsed


def headings(texts: list[str] | None) -> dict[str, str]:
    """Parse --column into a dict from a file's heading to the IRS's column name."""
    return pairs(texts, "--column", from_end=True)


def tolerances(texts: list[str] | None) -> dict[str, float]:
    """Parse --tolerance into a dict from a gate's name to a number. 10% is 0.1."""
    given = pairs(texts, "--tolerance")
    try:
        return {name: float(value[:-1]) / 100 if value.endswith("%") else float(value) for name, value in given.items()}
    except ValueError as error:
        raise UsageError("A tolerance must be a number, like nation_shrinks=0.1 or nation_shrinks=10%.") from error
