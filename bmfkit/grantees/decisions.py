"""A person's decisions about grantees that bmfkit cannot clear alone: reading them, and finding each row's."""

import datetime as dt
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from rapidfuzz import fuzz

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, note, warn
from bmfkit.core.files import sha256
from bmfkit.core.wording import clipped, counted
from bmfkit.formats.cells import column_as_text
from bmfkit.formats.header import normal_name
from bmfkit.lists.review_sheets import find_replaceable, list_review_sheets, read_sheets
from bmfkit.lists.user_list import is_pandas
from bmfkit.matching.normalize import normalize_names, normalize_text, parse_addresses, state_names
from bmfkit.query.records import normalize_eins

CONFIRMED = "confirmed"
REJECTED = "rejected"
REQUIRED_COLUMNS = ("name", "ein", "decision")
# Three columns that the review sheet fills in. The first two limit a confirmation to what its line asked.
ROW_EIN = "ein_in_your_list"
QUESTION = "you_would_confirm"
SUGGESTION = "suggested_organization"
COLUMNS = (*REQUIRED_COLUMNS, "decided_by", "decided_on", "expires", "note", "city", "state", ROW_EIN, QUESTION)
#: The other columns that bmfkit writes on a review sheet.
CONTEXT_COLUMNS = (SUGGESTION, "standing", "explanation", "sheet", "your_row", "your_first_text")
EXPIRY_HEADING = re.compile(r"expir|until|thru|through|valid_to|end_date|^ends?(_on)?$|^exp(_|$)")
#: A rejection also holds a row that has its EIN and a name at least this similar, out of 100.
MIN_RESPELLING_RATIO = 85
DATE_FORMATS = (
    "%Y-%m-%d",
    "%m/%d/%y",
    "%m/%d/%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%Y%m%d",
)


@dataclass(frozen=True)
class Decisions:
    lines: pl.DataFrame  # COLUMNS, for every line that a person wrote on, whether or not it counts
    table: pl.DataFrame  # the lines that can apply to a row, as `_prepare` returns them
    origin: str | None = None  # where they came from, for the record

    @classmethod
    def read(cls, source: Any, day: dt.date) -> "Decisions":
        """Read a frame, a list of dicts, or a file, for a check as of `day`. None gives no decisions."""
        origin = None
        if source is None:
            tables = {"": pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.String))}
        elif isinstance(source, str | PathLike):
            path = Path(source).expanduser()
            tables = read_sheets(path, COLUMNS, prefix="")
            origin = f"{path.name}, SHA-256 {sha256(path)}"
        else:
            tables = {"": _to_polars(source)}
            origin = "a table in memory"
        sheets = _parse_tables(tables)
        if not sheets:
            raise UsageError(
                f"{option('decisions')} needs a table with the columns name, ein and decision, "
                "or a workbook that `check` wrote."
            )
        lines = pl.concat(_drop_old_review_sheets(sheets).values()).unique(maintain_order=True)
        return cls(lines, _prepare(lines, day), origin)

    def compare_with_workbook(self, path: Path) -> list[str]:
        """Report any decisions in the workbook being checked that this check would ignore.

        Return the review sheets that a new one can replace without losing anything, newest first.
        """
        tables = read_sheets(path, COLUMNS)
        sheets = _parse_tables(tables)
        for name, lines in sheets.items():
            unused = _missing_from(self.lines, lines)
            if unused.is_empty():
                continue
            message = (
                f"The sheet {name!r} of {path.name} has {counted(unused.height, 'decision')} that this check does not "
                f"use. To apply the decisions on that sheet, add {option('decisions', str(path))}."
            )
            # A rejection can be left out only if the decisions in use say something else about that grantee.
            decided = self.lines.drop_nulls("decision").select(_subject_key())
            if unused.filter(decision=REJECTED).select(_subject_key()).join(decided, "key", "anti").height:
                raise UsageError(f"{message} Otherwise a grantee that you rejected could be cleared.")
            warn(message)

        def would_lose_entries(name: str) -> bool:
            return not sheets[name].join(self.lines, COLUMNS, "anti", nulls_equal=True).is_empty()

        own_sheets = {name: tables[name] for name in sheets}
        return find_replaceable(own_sheets, [*COLUMNS, *CONTEXT_COLUMNS], would_lose_entries)

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add each row's `ein`, the decision that counts for it, and the flags `is_confirmed` and `is_rejected`.

        The EIN is the confirmed one, else `given_ein`, else `matched_ein`.
        """
        pairs = self._pair_with(rows)
        confirmations = _drop_superseded(pairs.filter(_confirmation_applies(), decision=CONFIRMED))
        is_live = ~pl.col("is_expired")
        is_unanimous = pl.col("decided_ein").n_unique() == 1
        confirmed = confirmations.group_by("row").agg(
            confirmed_ein=pl.when(is_unanimous & is_live.any()).then(pl.col("decided_ein").first()),
            has_rival_decisions=~is_unanimous,
            # Once a person has said that the name means another EIN, the match by name no longer counts.
            contradicts_match=pl.col("decided_ein").ne_missing(pl.col("matched_ein")).any(),
            questions=pl.col(QUESTION).filter(is_live),
        )
        rows = rows.join(confirmed, "row", "left", maintain_order="left")
        matched_ein = pl.when(~pl.col("contradicts_match").fill_null(False)).then("matched_ein")
        rows = rows.with_columns(ein=pl.coalesce("confirmed_ein", "given_ein", matched_ein))

        rejections = pairs.filter(decision=REJECTED).join(rows.select("row", "ein", "confirmed_ein"), "row")
        rejections = rejections.filter(_rejection_applies()).select(confirmations.columns)
        # Where the dates do not show which decision is the latest, a rejection wins, and then one that has not expired.
        candidates = _drop_superseded(pl.concat([confirmations, rejections]))
        candidates = candidates.sort(pl.col("decision") == REJECTED, is_live, "decided_on", maintain_order=True)
        details = candidates.unique("row", keep="last").select(
            "row", "decision", "decided_by", "decided_on", "expires", "note", "is_expired"
        )
        decision = pl.when(is_live).then("decision")
        return rows.join(details, "row", "left", maintain_order="left").with_columns(
            is_confirmed=decision.eq_missing(CONFIRMED) & pl.col("confirmed_ein").is_not_null(),
            is_rejected=decision.eq_missing(REJECTED),
        )

    def report_unmatched(self, rows: pl.DataFrame) -> None:
        """Say how many decisions are about none of the checked rows."""
        pairs = self._pair_with(rows).join(rows.select("row", "ein", "confirmed_ein"), "row")
        applies = pl.when(decision=CONFIRMED).then(_confirmation_applies()).otherwise(_rejection_applies())
        unmatched = self.table.join(pairs.filter(applies), "line", "anti", maintain_order="left")
        if unmatched.height:
            note(
                f"{counted(unmatched.height, 'decision')} matched no row, such as the one about "
                f"{clipped(unmatched['subject'][0] or 'a grantee')}. If that grantee is still on your list, "
                "make the decision's name, EIN, city and state agree with its row."
            )

    def _pair_with(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Pair each row with the decisions about its name or, if it has no name, about its EIN."""
        keyed = rows.select(
            "row",
            "day",
            "city",
            "state",
            "given_ein",
            "best_ein",
            "matched_ein",
            key=pl.coalesce(_name_key(), "given_ein"),
        )
        towns = pl.struct("city", "state").filter(pl.col("given_ein").is_null()).n_unique().over("key")
        keyed = keyed.with_columns(has_namesakes=towns > 1)
        pairs = keyed.join(self.table, "key", maintain_order="left_right")
        pairs = pl.concat([pairs, self._rejections_of_respelled(keyed).select(pairs.columns)])
        return pairs.with_columns(is_expired=(pl.col("expires") < pl.col("day")).fill_null(False))

    def _rejections_of_respelled(self, keyed: pl.DataFrame) -> pl.DataFrame:
        """Pair each row with the rejections of its EIN whose name it spells differently or adds a note to."""
        rejections = self.table.filter(decision=REJECTED).rename({"key": "rejected_key"})
        rows = keyed.with_columns(decided_ein=pl.coalesce("given_ein", "matched_ein"))
        pairs = rows.join(rejections, "decided_ein").filter(pl.col("key") != pl.col("rejected_key"))
        names = zip(normalize_names(pairs["key"]), normalize_names(pairs["rejected_key"]), strict=True)
        return pairs.filter(pl.Series([_is_respelling(name, rejected) for name, rejected in names], dtype=pl.Boolean))


def _is_respelling(name: str, rejected: str) -> bool:
    return set(rejected.split()) <= set(name.split()) or fuzz.ratio(name, rejected) >= MIN_RESPELLING_RATIO


def _is_elsewhere() -> pl.Expr:
    differs = (pl.col("city") != pl.col("decided_city")) | (pl.col("state") != pl.col("decided_state"))
    return differs.fill_null(False)


def _confirmation_applies() -> pl.Expr:
    """Test whether a confirmation is about the row that it is paired with."""
    given_ein = pl.col("given_ein")
    fits_ein = (given_ein == pl.col("decided_ein")) | (given_ein == pl.col("row_ein"))
    # A row with no EIN has only its place to tell it from a namesake, so it must give all of the decision's place.
    lacks_city = pl.col("decided_city").is_not_null() & pl.col("city").is_null()
    lacks_state = pl.col("decided_state").is_not_null() & pl.col("state").is_null()
    # If the list has one name in several towns, a decision without a place could be about any of them.
    has_place = pl.coalesce("decided_city", "decided_state").is_not_null()
    is_specific = ~pl.col("has_namesakes") | has_place | (pl.col("decided_ein") == pl.col("best_ein"))
    fits_name = pl.col("row_ein").is_null() & ~lacks_city & ~lacks_state & is_specific
    return pl.when(given_ein.is_null()).then(fits_name).otherwise(fits_ein) & ~_is_elsewhere()


def _rejection_applies() -> pl.Expr:
    """Test whether a rejection is about the row that it is paired with. In doubt, it is."""
    fits_ein = (pl.col("ein") == pl.col("decided_ein")) | (pl.col("ein") == pl.col("row_ein"))
    has_only_name = pl.coalesce("given_ein", "confirmed_ein").is_null()
    fits_name = (pl.col("decided_ein").is_null() | has_only_name) & ~_is_elsewhere()
    return fits_ein | fits_name


def _drop_superseded(pairs: pl.DataFrame) -> pl.DataFrame:
    """Drop each decision that is known to be older than another about the same row."""
    latest_possible = pl.coalesce("decided_on", "expires")
    return pairs.remove(latest_possible < pl.col("decided_on").max().over("row"))


def _name_key() -> pl.Expr:
    """Return a name as it was typed, apart from case, punctuation, "The" and "Inc.". "X LLC" is not "X"."""
    return normalize_text(pl.col("name")).str.replace_all("^THE |(?: INC| INCORPORATED| THE)+$", "").replace("", None)


def _subject_key() -> pl.Expr:
    return pl.coalesce(_name_key(), "ein").alias("key")


def _prepare(lines: pl.DataFrame, day: dt.date) -> pl.DataFrame:
    """Return the decisions in the form that is paired with rows. Warn about the confirmations that cannot count."""
    table = lines.drop_nulls("decision").with_columns(subject=pl.coalesce("name", "ein"))
    faults = {
        "with no EIN": (pl.col("ein").is_null(), "Add the EIN, which is needed to rule out a revocation."),
        f"dated after {day}": (pl.col("decided_on") > day, "A confirmation takes effect on its decided_on date."),
    }
    for fault, (holds, reason) in faults.items():
        is_unusable = holds & (pl.col("decision") == CONFIRMED)
        subjects = table.filter(is_unusable)["subject"]
        if len(subjects):
            warn(f"Ignored {counted(len(subjects), 'confirmation')} {fault}, such as for {subjects[0]}. {reason}")
        table = table.remove(is_unusable)
    places = parse_addresses(table.select("city", "state"))
    table = table.with_columns(places["city"], places["state"], row_ein=normalize_eins(table[ROW_EIN]))
    return table.with_row_index("line").select(
        pl.exclude("name", "ein", "city", "state", ROW_EIN),
        key=pl.coalesce(_name_key(), "row_ein", "ein"),
        decided_ein="ein",
        decided_city="city",
        decided_state=pl.when(pl.col("state").is_in(list(state_names()))).then("state"),
    )


def _missing_from(lines: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Return the decisions in `others` that `lines` lacks."""
    compared = ["name", "ein", "decision", "decided_on", "expires", "city", "state"]
    return others.drop_nulls("decision").join(lines, compared, "anti", nulls_equal=True, maintain_order="left")


def _drop_old_review_sheets(sheets: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Keep only the newest review sheet of a workbook that was checked again. Refuse an older one that disagrees."""
    reviews = list_review_sheets(sheets)
    older = reviews[:-1]
    for name in older:
        lost = _missing_from(sheets[reviews[-1]], sheets[name])
        if lost.height:
            subject = clipped(lost["name"][0] or lost["ein"][0] or "a grantee")
            raise UsageError(
                f"The sheet {name!r} has a decision about {subject} that the newer sheet {reviews[-1]!r} lacks. "
                f"Put the decisions that you want on {reviews[-1]!r}, and delete the sheet {name!r}."
            )
    return {name: lines for name, lines in sheets.items() if name not in older}


def _to_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if is_pandas(source):
        source = source.astype(str).mask(source.isna(), "").to_dict("list")
    return pl.DataFrame(source, strict=False, infer_schema_length=None)


def _parse_tables(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """Return the lines of each table that has the required columns."""
    sheets = {}
    for name, table in tables.items():
        columns = {normal_name(column.name).lower(): column for column in table}
        if not set(REQUIRED_COLUMNS) <= set(columns):
            continue
        for heading, column in columns.items():
            if heading != "expires" and EXPIRY_HEADING.search(heading) and column.count():
                raise UsageError(
                    f"The decisions have a column {column.name!r}, which would be ignored. "
                    "If it holds the date on which a decision ends, rename it to 'expires'. "
                    "Otherwise, remove it or give it a heading that does not suggest an end date."
                )
        blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
        text = pl.DataFrame({each: column_as_text(columns.get(each, blank)) for each in (*COLUMNS, SUGGESTION)})
        text = text.select(pl.all().str.strip_chars().replace("", None))
        is_typed_ein = ~pl.col(SUGGESTION).fill_null("").str.starts_with(pl.col("ein"))
        is_filled = pl.any_horizontal(pl.col("decision", "decided_by", "decided_on", "expires", "note").is_not_null())
        sheets[name] = _parse(text.filter(is_filled | is_typed_ein).select(COLUMNS))
    return sheets


def _parse(text: pl.DataFrame) -> pl.DataFrame:
    """Convert the cells, refusing any that could make a decision apply more widely than was meant."""
    table = text.with_columns(
        ein=normalize_eins(text["ein"]),
        decision=pl.col("decision")
        .str.to_lowercase()
        .replace_strict({CONFIRMED: CONFIRMED, REJECTED: REJECTED}, default=None, return_dtype=pl.String),
        decided_on=parse_dates(text["decided_on"]),
        expires=parse_dates(text["expires"]),
    )
    expected = {
        "decision": f"{CONFIRMED} or {REJECTED}",
        "ein": "an EIN like 04-2104327",
        "decided_on": "a date like 2026-04-30",
        "expires": "a date like 2026-04-30",
    }
    for column, form in expected.items():
        if (unreadable := text.filter(text[column].is_not_null() & table[column].is_null())).height:
            row = unreadable.row(0, named=True)
            subject = clipped(row["name"] or row["ein"] or "a grantee")
            raise UsageError(f"The decision about {subject} has {clipped(row[column])!r} under {column}. Write {form}.")
    return table


def parse_dates(cells: pl.Series) -> pl.Series:
    """Read dates as spreadsheets and grants systems write them, month first. Any other value becomes null."""
    text = column_as_text(cells).str.strip_chars().str.replace(r"[ T][0-9]{1,2}:[0-9]{2}.*", "")
    day_first = text.filter(text.str.contains(r"^(?:1[3-9]|[23][0-9])/[0-9]{1,2}/"))
    if len(day_first):
        raise UsageError(
            f"The date {day_first[0]} has the day first, but bmfkit reads the month first, so other dates in the "
            "column could be misread. "
            "Write the dates like 2026-04-30."
        )
    attempts = [pl.first().str.to_date(form, strict=False) for form in DATE_FORMATS]
    plausible = [pl.when(date.dt.year().is_between(1900, 9999)).then(date) for date in attempts]
    return text.to_frame().select(pl.coalesce(plausible)).to_series()
