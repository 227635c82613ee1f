"""The public `check`."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, cite, note, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress, reporting
from bmfkit.core.provenance import recorded
from bmfkit.core.wording import counted
from bmfkit.formats.excel_writer import GRAY, GREEN, RED, YELLOW, WorkbookExtras
from bmfkit.grantees.decisions import Decisions, parse_dates
from bmfkit.grantees.identity import find_eins, read_rows
from bmfkit.grantees.irs_lists import IrsLists, default_day, read_releases
from bmfkit.grantees.record import make_record, make_review_sheet, render_pages
from bmfkit.grantees.rules import GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, REVOKED, UNKNOWN, has_duty
from bmfkit.grantees.standing import ADDED_COLUMNS, GIVING, PREVIOUS_COLUMNS, Funder, decide_standings, keep_changes
from bmfkit.lists.destination import Destination, write_page
from bmfkit.lists.earlier_columns import find_stale_records
from bmfkit.lists.roles import STANDING
from bmfkit.lists.user_list import RECORD_SHEET, REVIEW_SHEET, ColumnRequest, Frame, FrameT, UserList, read_list
from bmfkit.query.output import check_page
from bmfkit.query.records import normalize_eins
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

COLORS = {GOOD: GREEN, NOT_DEDUCTIBLE: RED, REVIEW: YELLOW, REVOKED: RED, NOT_LISTED: YELLOW, UNKNOWN: GRAY}


@recorded
def check(
    frame: FrameT | PathLike | int | Iterable[str | int | Mapping[str, object] | None],
    on: str | None = None,
    *,
    name: str | None = None,
    street: str | None = None,
    city: str | None = None,
    state: str | None = None,
    zip: str | None = None,
    decisions: PathLike | Frame | Sequence[Mapping[str, object]] | None = None,
    funder: Funder | None = None,
    as_of: str | dt.date | None = None,
    date_column: str | None = None,
    since: str | dt.date | None = None,
    root: PathLike | None = None,
    sheet: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    html: PathLike | None = None,
    verbatim: bool = False,
    progress: Progress | bool | None = None,
) -> FrameT:
    """Check each grantee's standing against the BMF, Publication 78 and the revocation list.

    A grantee is good only if its identity is confirmed, it is a 501(c)(3) whose gifts are deductible without
    conditions, and all three lists are current.

    Args:
        frame: A polars or pandas frame, a dict of columns, a list of dicts, the path of a file, or one or more EINs.
        on: The column that holds the EIN. By default, it is found by its heading and its values.
        name, street, city, state, zip: As in `match`. A row with no EIN is matched by its name.
        decisions: Reviewers' decisions about rows that were held. This is a table or a file with the columns `name`,
            `ein`, `decision` ("confirmed" or "rejected"), `decided_by`, `decided_on`, `expires` and `note`, or a
            workbook that `check` wrote, with its review sheet filled in.
        funder: "private_foundation" or "daf" (a donor-advised fund). A grant that would need expenditure
            responsibility is then held for review.
        as_of: Use the lists that were in force on this date. The default is today.
        date_column: Check each row as of its own date in this column, as for an audit of past grants.
        since: A date, or "previous" for the prior release of each list. Return only the rows whose standing, or
            whose organization's listing, class, revocation or parent, has changed since then.
        root: The workspace folder.
        sheet, output, verbatim: As in `enrich`. A workbook also gets a review sheet, and a record of the lists used.
        html: Also write one printable page for each row to this file.
        progress: As in `match`.

    Returns:
        The same kind of frame, or a polars DataFrame for a file or EINs. Your rows, their order and your columns are
        kept. `bmf_standing` is good, not_deductible, review, revoked, not_listed or unknown. `bmf_reasons` and
        `bmf_explanation` say why, in codes and in words. The grantee's class under section 509(a) follows, with what
        that class requires of a funder.

    Raises:
        UsageError: The columns are missing or ambiguous, a date or a decision is not valid, or `output` is not allowed.
        DataError: A file cannot be read.
        NotFoundError: The workspace is empty.

    Example:
        >>> result = bmfkit.check(["07-0000002", "07-0000902"], as_of="2026-04-30")
        >>> result.select("ein", "bmf_standing", "bmf_reasons").rows()
        [('07-0000002', 'good', ['deductible']), ('07-0000902', 'revoked', ['revoked', 'open_revocation'])]
    """
    if funder not in (None, *GIVING):
        raise unknown_value("funder", funder, GIVING)
    if date_column and (as_of or since):
        raise UsageError(
            f"{option('date_column')} checks each row as of its own date, "
            f"so it cannot be combined with {option('as_of')} or {option('since')}."
        )
    workspace = Workspace.at(root)
    named = {"ein": on, "name": name, "street": street, "city": city, "state": state, "zip": zip}
    request = ColumnRequest(named | {"date": date_column or ""}, keys=["ein", "name"], may_be_bare=True)
    user_list = read_list(_as_list_if_ein(frame), request, sheet, workspace)
    destination = Destination.for_list(user_list, workspace, output, verbatim)
    if html:
        check_page(workspace, Path(html), user_list.path)
    decided = Decisions.read(decisions, catalog.parse_date(as_of) if as_of else dt.date.today())
    old_review_sheets = []
    if user_list.sheets and user_list.sheets[0].location.kind == "xlsx":
        old_review_sheets = decided.compare_with_workbook(user_list.sheets[0].location.path)

    rows, periods = _assign_periods(workspace, user_list, as_of, has_dates=bool(date_column))
    with reporting(progress) as reporter:
        if since:
            results = _check_changes(periods[0], since, rows, decided, funder, reporter)
        else:
            parts = []
            for number, irs in enumerate(periods):
                identified = find_eins(irs, rows.filter(period=number), decided, reporter)
                parts.append(decide_standings(irs, identified, funder, reporter))
            results = pl.concat(parts).sort("row")
            decided.report_unmatched(results)
    _report_lists(periods)
    if not funder:
        _report_duties(results)

    if html:
        write_page(html, render_pages(periods, results, decided, funder))
    day_asked = f"each row's {date_column}" if date_column else periods[0].day.isoformat()
    sheets = {}
    if destination.is_workbook:
        sheets[REVIEW_SHEET] = make_review_sheet(user_list, results, decided)
        record = make_record(periods, decided, day_asked, funder)
        sheets[RECORD_SHEET] = pl.DataFrame(record, ["item", "value"], orient="row")
    own_columns = [*ADDED_COLUMNS, *PREVIOUS_COLUMNS.values()]
    if since:
        user_list = user_list.filter(rows["row"].is_in(results["row"].implode()))
    result: FrameT = destination.deliver(
        user_list,
        results.select(own_columns if since else ADDED_COLUMNS),
        remark=f"Checked by bmfkit as of {day_asked}. The last {RECORD_SHEET!r} sheet names the IRS lists used.",
        replaced=own_columns,
        stale=find_stale_records(workspace, user_list),
        extras=WorkbookExtras(sheets, {STANDING: COLORS, "standing": COLORS}),
        superseded=old_review_sheets,
    )
    return result


def _as_list_if_ein(source: object) -> object:
    """Tell one EIN from the path of a file."""
    if not isinstance(source, str) or Path(source).expanduser().exists():
        return source
    if not normalize_eins(pl.Series([source])).count():
        raise UsageError(f"{source!r} is neither a file nor an EIN. Write an EIN like 04-2104327.")
    return [source]


def _assign_periods(
    workspace: Workspace, user_list: UserList, as_of: str | dt.date | None, *, has_dates: bool
) -> tuple[pl.DataFrame, list[IrsLists]]:
    """Give each row its `day`, and as `period` the position of the lists that were in force then."""
    releases = read_releases(workspace)
    usual_day = catalog.parse_date(as_of) if as_of else default_day(releases)
    days = parse_dates(user_list.column("date"))
    # A row with no date is never cleared. It takes the latest row's date, so that it adds no lists to the record.
    rows = read_rows(user_list).with_columns(
        day=days.fill_null(days.max() or usual_day), has_date=days.is_not_null() | (not has_dates)
    )
    # Days with the same lists are checked together, so that the time does not grow with the number of dates.
    groups: dict[tuple[object, ...], list[IrsLists]] = defaultdict(list)
    for day in rows["day"].unique().sort().to_list() or [usual_day]:
        irs = IrsLists.on(workspace, releases, day)
        groups[(*map(id, irs.in_use), *irs.faults.items())].append(irs)
    period_of = {irs.day: number for number, group in enumerate(groups.values()) for irs in group}
    rows = rows.with_columns(period=pl.col("day").replace_strict(period_of, return_dtype=pl.Int64))
    return rows, [group[0] for group in groups.values()]


def _check_changes(
    now: IrsLists,
    since: str | dt.date,
    rows: pl.DataFrame,
    decisions: Decisions,
    funder: Funder | None,
    progress: Progress,
) -> pl.DataFrame:
    before = now.earlier(since)
    if before.day > now.day:
        raise UsageError(
            f"{option('since', str(before.day))} is after the date of the check, {now.day}. Give an earlier date."
        )
    if before.faults and before.faults != now.faults:
        warn(f"Most rows will show as changed. Nobody could be cleared on {before.day}: {before.describe_faults()}.")
    rows_before = find_eins(before, rows.with_columns(day=before.day), decisions, progress)
    rows_now = find_eins(now, rows, decisions, progress)
    return keep_changes(
        now, decide_standings(before, rows_before, funder, progress), decide_standings(now, rows_now, funder, progress)
    )


def _report_lists(periods: Sequence[IrsLists]) -> None:
    """Cite the lists that the check uses, and warn about any that are missing, old or not as expected."""
    faulty = [irs for irs in periods if irs.faults]
    if faulty:
        scope = "Nobody can be cleared" if len(faulty) == len(periods) else "Nobody can be cleared on some dates"
        warn(f"{scope}: on {faulty[0].day}, {faulty[0].describe_faults()}. {faulty[0].suggest_fix()}")
    for caveat in dict.fromkeys(
        f"The check uses {each.title}. {text}" for irs in periods for each, text in irs.caveats()
    ):
        warn(caveat)
    for release in {each.title: each for irs in periods for each in irs.in_use}.values():
        cite(f"From {release.manifest.caption}.", release.manifest)
        if "row_floor" in release.manifest.accepted:
            note(
                f"The check treats {release.title} as complete, although it has only "
                f"{counted(release.manifest.rows, 'row')}, because it was loaded with `--accept row_floor`."
            )


def _report_duties(results: pl.DataFrame) -> None:
    good = results.filter(pl.col(STANDING) == GOOD)
    foundation, fund = good.select(has_duty(pl.col(f"bmf_{column}")).sum() for column in GIVING.values()).row(0)
    if foundation or fund:
        note(
            "Some good rows require expenditure responsibility, or that you first establish the grantee's class: "
            f"{counted(foundation, 'row')} if you are a private foundation, and {counted(fund, 'row')} if you are a "
            f"donor-advised fund. To hold them for review, use {option('funder', 'private_foundation')} or "
            f"{option('funder', 'daf')}."
        )
