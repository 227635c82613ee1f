"""Checking a list of grantees, and writing the record of the check that a funder keeps with a grant."""

import datetime as dt
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit import __version__
from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import UsageError, cite, note, warn
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress, reporting
from bmfkit.formats.excel_writer import GRAY, GREEN, RED, YELLOW, WorkbookExtras
from bmfkit.grantees.facts import TITLES, IrsLists, identify_grantees
from bmfkit.grantees.rules import ALARMS, GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, REVOKED, UNKNOWN
from bmfkit.grantees.standing import ADDED_COLUMNS, CLASS, DUE, REASONS, decide_standings
from bmfkit.lists.destination import Destination, write_page
from bmfkit.lists.headings import STANDING
from bmfkit.lists.user_list import RECORD_SHEET, ColumnRequest, FrameT, read_list
from bmfkit.query.output import check_page
from bmfkit.query.records import normalize_eins
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, Workspace

#: The columns that `since` adds, by the column whose earlier value each holds.
PREVIOUS_COLUMNS = {STANDING: "bmf_previous_standing", CLASS: "bmf_previous_class"}
COLORS = {STANDING: {GOOD: GREEN, NOT_DEDUCTIBLE: RED, REVIEW: YELLOW, REVOKED: RED, NOT_LISTED: YELLOW, UNKNOWN: GRAY}}

NOT_COVERED = (
    "Revocations announced only in the Internal Revenue Bulletin, sanctions lists, state registries, and anything "
    "since the lists' dates."
)
NO_ADVICE = (
    "It reports what the IRS's lists say. It is not legal advice, and claims compliance with no revenue procedure."
)
DEDUCTIBLE = {GOOD: "Yes", NOT_DEDUCTIBLE: "Not by these lists", REVOKED: "No: its exemption was revoked"}


def check(
    frame: FrameT | PathLike | int | Iterable[str | int | None],
    on: str | None = None,
    *,
    name: str | None = None,
    street: str | None = None,
    city: str | None = None,
    state: str | None = None,
    zip: str | None = None,
    as_of: str | dt.date | None = None,
    since: str | dt.date | None = None,
    root: PathLike | None = None,
    sheet: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    html: PathLike | None = None,
    verbatim: bool = False,
    progress: Progress | bool | None = None,
) -> FrameT:
    """Check each grantee's standing against the BMF, Publication 78 and the revocation list.

    Args:
        frame: A polars or pandas frame, the path of a CSV, xlsx or parquet file, one EIN, or a list of EINs.
        on: The column that holds the EIN. By default, it is found by its heading.
        name, street, city, state, zip: As in `match`. A row with no EIN is matched by its name.
        as_of: Use the lists that were in force on this date. The default is today.
        since: A date, or "previous" for the prior release of each list. Return only the rows whose standing or class
            has changed since then, or that have a new revocation, posted or coming due.
        root: The workspace folder.
        sheet, output, verbatim: As in `enrich`. A workbook also gets a sheet that records which lists were used.
        html: For a single organization, also write a printable page to this file.
        progress: True shows the progress of matching by name. A `Progress` object receives it instead.

    Returns:
        The same kind of frame, or a polars DataFrame for a file or EINs. Your rows, their order and your columns are
        kept. `bmf_standing` is good, not_deductible, review, revoked, not_listed or unknown. No grantee is good if a
        list is missing or old. `bmf_reasons` and `bmf_explanation` say why, in codes and in words. The grantee's class
        under section 509(a) follows, with what that class requires of a funder.

    Raises:
        UsageError: There is no EIN or name column, a date is not valid, `html` is used with several rows or with
            `since`, or `output` is not allowed.
        DataError: The file cannot be read.
        NotFoundError: The workspace is empty.

    Example:
        >>> result = bmfkit.check(["07-0000002", "07-0000902"], as_of="2026-04-30")
        >>> result.select("ein", "bmf_standing", "bmf_reasons").rows()
        [('07-0000002', 'good', ['deductible']), ('07-0000902', 'revoked', ['revoked', 'open_revocation'])]
    """
    workspace = Workspace.at(root)
    named = {"ein": on, "name": name, "street": street, "city": city, "state": state, "zip": zip}
    user_list = read_list(
        _eins_to_table(frame), ColumnRequest(named, keys=["ein", "name"], may_be_bare=True), sheet, workspace
    )
    destination = Destination.for_list(user_list, workspace, output, verbatim)
    if html:
        check_page(workspace, Path(html), user_list.path)
        if len(user_list.eins) != 1 or since:
            raise UsageError(
                f"{option('html')} writes the current standing of one organization. For a list, write a workbook."
            )
    # An old "good" must not remain beside today's result. In a copied workbook, the old columns are overwritten.
    earlier = user_list.find_added_columns(STANDING, [*ADDED_COLUMNS, *PREVIOUS_COLUMNS.values()])
    if since or not destination.copies_workbook(user_list):
        user_list = user_list.drop(earlier)

    now = IrsLists.on(workspace, as_of)
    before = now.earlier(since) if since else None
    if before and before.day > now.day:
        raise UsageError(f"{option('since', str(before.day))} is after the day asked about, {now.day}.")
    _report_lists(now, before)

    with reporting(progress) as reporter:
        grantees = identify_grantees(user_list, [now, before] if before else [now], reporter)
    added = decide_standings(now, grantees)
    if html:
        write_page(html, _render_page(now, added.row(0, named=True)))
    if before:
        previous = decide_standings(before, grantees)
        has_changed = _find_changes(previous, added)
        user_list = user_list.filter(has_changed)
        added = added.hstack(previous.select(*PREVIOUS_COLUMNS).rename(PREVIOUS_COLUMNS)).filter(has_changed)

    sheets = {}
    if destination.is_workbook:
        sheets[RECORD_SHEET] = pl.DataFrame(list(_make_record(now).items()), ["item", "value"], orient="row")
    extras = WorkbookExtras(sheets, COLORS)
    remark = f"Checked by bmfkit as of {now.day}. The last {RECORD_SHEET!r} sheet has the lists that it used."
    result: FrameT = destination.deliver(user_list, added, remark=remark, replaced=earlier, extras=extras)
    return result


def _eins_to_table(source: Any) -> Any:
    """Convert one or more EINs to a table. Return a frame or a path unchanged."""
    if isinstance(source, str):
        if Path(source).expanduser().exists():
            return source
        if not normalize_eins(pl.Series([source])).count():
            raise UsageError(f"{source!r} is neither a file nor an EIN. Write an EIN like 04-2104327.")
        return pl.DataFrame({"ein": [source]})
    if isinstance(source, pl.Series):
        return source.to_frame("ein")
    if isinstance(source, pl.LazyFrame | dict) or hasattr(source, "columns"):
        return source
    if isinstance(source, int | Iterable):
        eins = [None if ein is None else str(ein) for ein in as_list(source)]
        return pl.DataFrame({"ein": eins}, {"ein": pl.String})
    return source


def _report_lists(now: IrsLists, before: IrsLists | None) -> None:
    """Cite the lists that the check uses, and warn about any that are missing, old or not as expected."""
    if now.faults:
        warn(f"Nobody can be cleared: {now.describe_faults()}. {now.suggest_fix()}")
    if before and before.faults and before.faults != now.faults:
        warn(f"Most rows count as changed, since nobody could be cleared before: {before.describe_faults()}.")
    for name, caveat in now.caveats.items():
        warn(f"This uses {now.title_of(name)}. {caveat}")
    for name, manifest in now.lists.items():
        if manifest:
            cite(f"From {manifest.caption}.")
            if "row_floor" in manifest.accepted:
                note(f"With only {manifest.rows:,} rows, {now.title_of(name)} was accepted as the whole list.")


def _find_changes(previous: pl.DataFrame, current: pl.DataFrame) -> pl.Series:
    """Flag the rows that `since` reports."""
    has_changed = current[STANDING].ne_missing(previous[STANDING]) | current[CLASS].ne_missing(previous[CLASS])
    has_changed |= current[DUE].is_not_null() & current[DUE].ne_missing(previous[DUE])
    for alarm in ALARMS:
        has_changed |= current[REASONS].list.contains(alarm) & ~previous[REASONS].list.contains(alarm)
    return has_changed


def _make_record(irs: IrsLists) -> dict[str, str]:
    """Return the record of a check: its time, each list's date and hash, and what the check does not cover."""
    record = {
        "Checked at": f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S} UTC, by bmfkit {__version__}",
        "Day asked about": irs.day.isoformat(),
    }
    caveats = irs.caveats
    for name, manifest in irs.lists.items():
        title = TITLES[name][0].upper() + TITLES[name][1:]
        if manifest:
            record[title] = f"{_describe_list(irs, name, manifest)}. {caveats.get(name, '')}".rstrip()
            record[f"{title}, SHA-256"] = manifest.source.sha256
        else:
            record[title] = "Missing"
    return record | {"Not covered": NOT_COVERED, "This record": NO_ADVICE}


def _describe_list(irs: IrsLists, name: str, manifest: Manifest) -> str:
    details = [f"Revised {manifest.release_date}", f"vintage {manifest.vintage}", f"{manifest.rows:,} rows"]
    if name == BMF:
        details.append(f"covering {manifest.scope}")
    if manifest.source.kind == "sample":
        details.append("a made-up sample")
    if manifest.source.kind == "local":
        details.append("from a local file, dated by its month")
    if manifest.accepted:
        details.append(f"passed only by accepting {', '.join(manifest.accepted)}")
    if name in irs.faults:
        details.append(irs.faults[name].upper())
    return "; ".join(details)


def _render_page(irs: IrsLists, row: dict[str, Any]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(loader=PackageLoader("bmfkit.grantees"), autoescape=True, undefined=StrictUndefined)
    deductible = DEDUCTIBLE.get(row[STANDING], "Not established: see the explanation")
    return templates.get_template("check.html").render(row, deductible=deductible, record=_make_record(irs))
