"""Checking a list of grantees."""

import datetime as dt
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit import __version__
from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError, cite, note, warn
from bmfkit.core.files import PathLike, write_text
from bmfkit.core.progress import Progress
from bmfkit.formats.excel_writer import GREEN, GREY, RED, YELLOW, WorkbookExtras
from bmfkit.grantees.facts import TITLES, IrsLists, identified
from bmfkit.grantees.rules import ALARMS, GOOD, NOT_DEDUCTIBLE, REVOKED, STANDINGS
from bmfkit.grantees.standing import ADDED, CLASS, DUE, REASONS, verdicts
from bmfkit.lists.headings import STANDING
from bmfkit.lists.user_list import RECORD_SHEET, ColumnRequest, check_destination, hand_back, read_list
from bmfkit.query.filters import normal_eins
from bmfkit.query.output import check_page
from bmfkit.workspace.paths import BMF, Workspace

# The record of a check, to keep with a grant: a sheet for a list, and a page for one organization.


NOT_COVERED = (
    "Revocations announced only in the Internal Revenue Bulletin, sanctions lists, state registries, and anything "
    "since the lists' dates."
)
NO_ADVICE = (
    "It reports what the IRS's lists say. It is not legal advice, and claims compliance with no revenue procedure."
)
DEDUCTIBLE = {GOOD: "Yes", NOT_DEDUCTIBLE: "Not by these lists", REVOKED: "No: its exemption was revoked"}


def record_of(held: IrsLists) -> dict[str, str]:
    """The time, each list's date and hash, and what the check does not cover."""
    lines = {
        "Checked at": f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S} UTC, by bmfkit {__version__}",
        "Day asked about": held.day.isoformat(),
    }
    caveats = held.caveats
    for name, manifest in held.lists.items():
        title = TITLES[name][0].upper() + TITLES[name][1:]
        if not manifest:
            lines[title] = "Missing"
            continue
        facts = [f"Revised {manifest.release_date}", f"vintage {manifest.vintage}", f"{manifest.rows:,} rows"]
        facts += [f"covering {manifest.scope}"] if name == BMF else []
        facts += ["a made-up sample"] if manifest.source.kind == "sample" else []
        facts += ["from a local file, dated by its month"] if manifest.source.kind == "local" else []
        facts += [f"passed only by accepting {', '.join(manifest.accepted)}"] if manifest.accepted else []
        facts += [held.faults[name].upper()] if name in held.faults else []
        lines |= {
            title: f"{'; '.join(facts)}. {caveats.get(name, '')}".rstrip(),
            f"{title}, SHA-256": manifest.source.sha256,
        }
    return lines | {"Not covered": NOT_COVERED, "This record": NO_ADVICE}


def record_sheet(held: IrsLists) -> pl.DataFrame:
    return pl.DataFrame(list(record_of(held).items()), ["item", "value"], orient="row")


def page_of(held: IrsLists, row: dict[str, Any]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(loader=PackageLoader("bmfkit.grantees"), autoescape=True, undefined=StrictUndefined)
    deductible = DEDUCTIBLE.get(row["bmf_standing"], "Not established: see the explanation")
    return pages.get_template("check.html").render(row, deductible=deductible, record=record_of(held))


COLOURS = {STANDING: dict(zip(STANDINGS, (GREEN, RED, YELLOW, RED, YELLOW, GREY), strict=True))}
PREVIOUS = {STANDING: "bmf_previous_standing", CLASS: "bmf_previous_class"}


def check(
    frame: Any,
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
    progress: Progress | None = None,
) -> Any:
    """Give each grantee its standing by the BMF, Publication 78 and the revocation list, with the reasons.

    Rows, order and columns are kept, and the result is of the kind given: polars, or pandas. `bmf_standing` is good,
    not_deductible, review, revoked, not_listed or unknown. With a list missing or old, nobody is good.

    Args:
        frame: A frame, a file as `enrich` takes it, an EIN, or several.
        on: The column of the EIN. With None, it is known by its heading.
        name, street, city, state, zip: As in `match`, which finds the EIN of a row that has none.
        as_of: Use the lists that were in force on this day. With None, today.
        since: A date, or "previous" for each list's last release but one. Keeps only the rows whose standing or class
            has changed since, or whose revocation has come into view.
        root: The workspace.
        sheet, output, verbatim: As in `enrich`. A workbook also gets a sheet that records the check.
        html: For one organization, write a page to print and file.
        progress: Is told of any matching.
    """
    workspace, target = Workspace.at(root), Path(output) if output else None
    named = {"ein": on, "name": name, "street": street, "city": city, "state": state, "zip": zip}
    given = read_list(_as_table(frame), ColumnRequest(named, keys=["ein", "name"], may_be_bare=True), as_list(sheet))
    check_destination(given, target, workspace)
    if html:
        check_page(workspace, Path(html), given.path)
        if len(given.eins) != 1 or since:
            raise UsageError("--html writes the page of one organization as it stands. For a list, write a workbook.")
    earlier = given.added_before(STANDING, [*ADDED, *PREVIOUS.values()])
    if since or not (target and given.can_be_extended_as(target)):
        given = given.without(earlier)  # an old "good" must not stand beside today's verdict
    now = IrsLists.on(workspace, as_of)
    before = now.earlier(since) if since else None
    if before and before.day > now.day:
        raise UsageError(f"--since {before.day} is after the day asked about, {now.day}.")
    _tell_of(now, before)

    rows = identified(given, [now, before] if before else [now], progress or Progress())
    added = verdicts(now, rows)
    if html:
        write_text(Path(html), page_of(now, added.row(0, named=True)))
    if before:
        was = verdicts(before, rows)
        is_news = added[STANDING].ne_missing(was[STANDING]) | added[CLASS].ne_missing(was[CLASS])
        is_news |= added[DUE].is_not_null() & added[DUE].ne_missing(was[DUE])
        for alarm in ALARMS:
            is_news |= added[REASONS].list.contains(alarm) & ~was[REASONS].list.contains(alarm)
        given, added = given.only(is_news), added.hstack(was.select(*PREVIOUS).rename(PREVIOUS)).filter(is_news)
    return hand_back(
        given,
        added,
        target,
        workspace,
        remark=f"Checked by bmfkit as of {now.day}. The last {RECORD_SHEET!r} sheet has the lists that it used.",
        verbatim=verbatim,
        earlier=earlier,
        extras=WorkbookExtras({RECORD_SHEET: record_sheet(now)} if target else {}, COLOURS),
    )


def _as_table(given: Any) -> Any:
    """Bare EINs become a table. A text is a file's name unless it is an EIN."""
    if isinstance(given, str) and not Path(given).expanduser().exists():
        if not normal_eins(pl.Series([given])).count():
            raise UsageError(f"{given!r} is neither a file nor an EIN. Write an EIN like 04-2104327.")
        return pl.DataFrame({"ein": [given]})
    if isinstance(given, pl.Series):
        return given.to_frame("ein")
    is_frame = isinstance(given, pl.LazyFrame) or hasattr(given, "columns")
    if isinstance(given, int) or (isinstance(given, Iterable) and not isinstance(given, str | dict) and not is_frame):
        return pl.DataFrame(
            {"ein": [None if each is None else str(each) for each in as_list(given)]}, {"ein": pl.String}
        )
    return given


def _tell_of(now: IrsLists, before: IrsLists | None) -> None:
    if now.faults:
        warn(f"Nobody can be cleared: {now.complaint}. {now.remedy}")
    if before and before.faults and before.faults != now.faults:
        warn(f"Most rows count as changed, since nobody could be cleared before: {before.complaint}.")
    for name, caveat in now.caveats.items():
        warn(f"This uses {now.title_of(name)}. {caveat}")
    for name, manifest in now.lists.items():
        if manifest:
            cite(f"From {manifest.caption}.")
            if "row_floor" in manifest.accepted:
                note(f"With only {manifest.rows:,} rows, {now.title_of(name)} was accepted as the whole list.")
