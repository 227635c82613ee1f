"""What a funder keeps from a check: the record of the lists that it used, the review sheet, and the printable pages."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from bmfkit import __version__
from bmfkit.core.vintage import posting_day
from bmfkit.grantees.decisions import QUESTION, ROW_EIN, SUGGESTION, Decisions
from bmfkit.grantees.irs_lists import FAULTS, TITLES, IrsLists, Release, capitalized
from bmfkit.grantees.rules import BETTER_EIN, GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REMARKS, REVIEW, REVOKED, RULES
from bmfkit.grantees.standing import EXPLANATION, REASONS
from bmfkit.lists.roles import STANDING
from bmfkit.lists.user_list import UserList
from bmfkit.workspace import run_log
from bmfkit.workspace.paths import BMF

NOT_COVERED = (
    "Revocations announced only in the Internal Revenue Bulletin, suspensions under section 501(p), sanctions lists, "
    "state registries, and any change after the dates of the lists."
)
NO_ADVICE = (
    "This record reports what the IRS lists say. It is not legal advice, "
    "and does not claim compliance with any revenue procedure."
)
DEDUCTIBLE = {GOOD: "Yes", NOT_DEDUCTIBLE: "Not according to the IRS lists", REVOKED: "No: its exemption was revoked"}
#: A run that asked the IRS for its current BMF vouches for the answer for this many days, or until the next is due.
DAYS_CONFIRMED = 7


def make_record(
    periods: Sequence[IrsLists], decisions: Decisions, day_asked: str, funder: str | None
) -> list[tuple[str, str]]:
    """Return the items of a check's record: its time, each list's date and hash, and what the check does not cover."""
    items = [
        ("Checked at", f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S} UTC, by bmfkit {__version__}"),
        ("Status as of", day_asked),
    ]
    for irs in periods:
        items += [item for item in _describe_lists(irs) if item not in items]
    if funder:
        items.append(("Funder", funder.replace("_", " ").replace("daf", "donor-advised fund")))
    if decisions.origin:
        items.append(("Decisions", f"{decisions.table.height:,} from {decisions.origin}"))
    return [*items, ("Not covered", NOT_COVERED), ("Disclaimer", NO_ADVICE)]


def _describe_lists(irs: IrsLists) -> Iterator[tuple[str, str]]:
    caveats = irs.caveats()
    for name, releases in irs.used.items():
        title = capitalized(TITLES[name])
        if not releases:
            yield title, "Missing"
        for release in releases:
            remarks = [caveat for subject, caveat in caveats if subject == release]
            if name in irs.faults:
                remarks.append(f"It {FAULTS[irs.faults[name]]}.")
            yield title, " ".join([f"{_describe_release(release)}.", *remarks])
            yield f"{title}, SHA-256", release.manifest.source.sha256


def _describe_release(release: Release) -> str:
    manifest = release.manifest
    details = [f"Revised {manifest.release_date}", f"vintage {manifest.vintage}", f"{manifest.rows:,} rows"]
    if manifest.dataset == BMF:
        details.append(f"covering {manifest.scope}")
    if manifest.source.kind == "sample":
        details.append("a made-up sample")
    if manifest.source.kind == "local":
        details.append("loaded from a local file, so the revision date is inferred from its month")
    if manifest.accepted:
        details.append(f"accepted despite these failed quality checks: {', '.join(manifest.accepted)}")
    return "; ".join(details)


def needs_person() -> pl.Expr:
    """Test whether a checked row is waiting for someone to look at it."""
    return pl.col(STANDING).is_in([REVIEW, NOT_LISTED]) | (pl.col(REASONS).list.first() == "no_ein")


def make_review_sheet(user_list: UserList, results: pl.DataFrame, decisions: Decisions) -> pl.DataFrame:
    """Return a line for each grantee that needs a person, with empty cells for the decision.

    Every line that a person has written on follows, so that the newest workbook is the only one that has to be kept.
    """
    locations = user_list.locate_rows().rename({"row": "your row", "label": "your first text"}, strict=False)
    waiting = results.with_columns(*locations[results["row"]]).filter(needs_person())
    blank = pl.lit(None, pl.String)
    suggested_name = pl.when(pl.col("ein").is_null()).then("guessed_name").otherwise("listed_name")
    suggestion = pl.concat_str(pl.coalesce("ein", "best_ein"), suggested_name, separator=" ", ignore_nulls=True)
    # If the row's EIN looks like a mistake, the reviewer must type one, so that "confirmed" alone cannot clear it.
    better_ein = pl.when(pl.col("given_ein").is_not_null(), ~pl.col("is_confirmed")).then(BETTER_EIN)
    lines = waiting.select(
        pl.col("name"),
        ein=pl.when(better_ein.is_null()).then(pl.coalesce("ein", "best_ein")),
        decision=blank,
        decided_by=blank,
        decided_on=pl.lit(None, pl.Date),
        expires=pl.lit(None, pl.Date),
        note=blank,
        city="typed_city",
        state="typed_state",
        **{
            ROW_EIN: pl.col("given_ein"),
            SUGGESTION: pl.coalesce(better_ein, suggestion),
            "standing": pl.col(STANDING),
            QUESTION: pl.col("to_confirm").fill_null("nothing: a decision cannot clear this row"),
        },
        explanation=EXPLANATION,
    )
    lines = lines.hstack(waiting.select(locations.columns))
    lines = lines.unique(["name", "ein", "city", "state", ROW_EIN, "standing"], keep="first", maintain_order=True)
    sheet = pl.concat([lines, decisions.lines], how="diagonal")
    headings = {ROW_EIN: "EIN in your list", SUGGESTION: "suggested organization", QUESTION: "you would confirm"}
    return sheet.rename(headings)


def render_pages(periods: Sequence[IrsLists], results: pl.DataFrame, decisions: Decisions, funder: str | None) -> str:
    """Return an HTML document with one printable page for each row."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    records = [make_record([irs], decisions, "", funder) for irs in periods]
    statements = [_state_currency(irs) for irs in periods]
    reasons = {each.code: each.condition for each in RULES} | {each.code: each.condition for each in REMARKS}

    def page(row: dict[str, Any]) -> dict[str, Any]:
        record = [(item, value or row["day"].isoformat()) for item, value in records[row["period"]]]
        deductible = DEDUCTIBLE.get(row[STANDING], "Not established: see the explanation")
        if row["rule"] == "confirmed":
            deductible = "According to a reviewer's decision, not the IRS lists"
        return row | {
            "reasons": [reasons[code] for code in row[REASONS]],
            "deductible": deductible,
            "record": record,
            "statement": statements[row["period"]] if row["bmf_position"] == 0 else None,
        }

    templates = Environment(loader=PackageLoader("bmfkit.grantees"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("check.html").render(pages=[page(row) for row in results.iter_rows(named=True)])


def _state_currency(irs: IrsLists) -> str | None:
    """Return the statement that the BMF is the most current one, but only if a recent run has asked the IRS."""
    bmf = irs.newest(BMF)
    today = dt.date.today()
    if not bmf or bmf.manifest.source.kind != "irs" or irs.faults or irs.day != today:
        return None
    days = []
    for run in run_log.read_records(irs.workspace):
        # A run that names a month can reuse the stored copy without asking the IRS.
        asked_irs = run["source"] == bmf.manifest.source.urls and not {"year", "month", "from_checkpoint"} & set(
            run["options"]
        )
        if asked_irs and run["vintage"] == bmf.manifest.vintage and run["status"] in ("built", "unchanged"):
            days.append(dt.date.fromisoformat(run["started_at"][:10]))
    if not days or (today - max(days)).days > DAYS_CONFIRMED or max(days) < posting_day(f"{today:%Y-%m}") <= today:
        return None
    return f"This information is from the most current update of the BMF, as the IRS's server showed on {max(days)}."
