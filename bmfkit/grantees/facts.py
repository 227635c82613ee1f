"""Gathering what the three IRS lists say about each row's EIN. The rules of standing read these columns."""

import datetime as dt
from collections.abc import Mapping

import polars as pl

from bmfkit.grantees.irs_lists import IrsLists, Release
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.query.fields import OWN_RULING_DATE
from bmfkit.query.records import first_row_per_ein, revocation_stands, revocations_of
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS
from bmfkit.workspace.scope import area_of

BMF_COLUMNS = {
    "ein": pl.String(),
    "org_name_display": pl.String(),
    "org_name_raw": pl.String(),
    "dba_name": pl.String(),
    "org_addr_street": pl.String(),
    "org_addr_city": pl.String(),
    "org_addr_state": pl.String(),
    "org_addr_zip5": pl.String(),
    "parent_ein": pl.String(),
    "org_parent_name": pl.String(),
    "exempt_organization_type": pl.String(),
    "subsection_code": pl.Int32(),
    "foundation_code": pl.Int32(),
    "deductibility_code": pl.Int32(),
    "affiliation_code": pl.Int32(),
    "filing_requirement_code": pl.Int32(),
    "pf_filing_requirement_code": pl.Int32(),
    "accounting_period": pl.Int32(),
    "ruling_date": pl.Date(),
    "tax_period_ymd": pl.Date(),
}
PUB78_COLUMNS = dict.fromkeys(("ein", "org_name", "city", "state", "donee_codes"), pl.String())
#: Trusts under section 4947(a) are in the BMF, but are not exempt.
IS_TRUST = pl.col("subsection_code").is_in([90, 91, 92]).fill_null(False)
FIRST_AUTOMATIC_REVOCATION = dt.date(2010, 5, 15)


def gather_facts(irs: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the lists' facts to rows that have a `row` number, an `ein`, the `day` asked about and a typed `state`."""
    table = _add_listings(irs, rows)
    parents = table.drop_nulls("parent_ein").select("row", "day", ein="parent_ein", state=pl.lit(None, pl.String))
    parents = _add_listings(irs, parents).select(
        "row", parent_is_revoked="is_open", parent_has_left=~pl.col("in_bmf") & pl.col("bmf_covers")
    )
    table = table.join(parents, "row", "left", maintain_order="left")
    return table.with_columns(pl.col("parent_is_revoked", "parent_has_left").fill_null(False))


def add_replaced_revocations(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Add `replaced_is_revoked`: whether a decision replaced the row's own EIN, and that EIN is revoked."""
    replaced = table.filter(pl.col("given_ein") != pl.col("ein")).select("row", "day", "state", ein="given_ein")
    if replaced.height:
        replaced = _add_listings(irs, replaced).filter("is_open")
    return table.with_columns(replaced_is_revoked=pl.col("row").is_in(replaced["row"].implode()))


def _add_listings(irs: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    eins = rows["ein"].drop_nulls().unique()
    table = rows.join(bmf_records(irs, eins), "ein", "left", maintain_order="left")
    table = table.join(_pub78_records(irs, eins), "ein", "left", maintain_order="left")
    table = table.with_columns(pl.col("in_bmf", "in_pub78").fill_null(False))
    table = _add_history(irs, table)
    table = _add_revocations(irs, table)

    was_revoked = pl.col("is_reinstated").is_not_null()
    listed_state = pl.coalesce("org_addr_state", "pub78_state", "last_state", "revoked_state")
    state = pl.coalesce(listed_state, "state")
    is_located = state.is_not_null() | pl.col("in_pub78") | was_revoked  # a listing with no state is abroad
    table = table.with_columns(pl.coalesce("bmf_position", _covering_position(irs, state, is_located)))

    bmfs = dict(enumerate(irs.used[BMF]))
    position = pl.col("bmf_position")
    bmf_date = position.replace_strict({at: each.date for at, each in bmfs.items()}, default=None, return_dtype=pl.Date)
    pub78 = irs.newest(PUB78)
    pub78_date = pl.lit(pub78.date if pub78 else None, pl.Date)
    listed_since_posting = [
        pl.col("in_bmf") & (bmf_date >= pl.col("posting_date")).fill_null(True),
        pl.col("in_pub78") & (pub78_date >= pl.col("posting_date")).fill_null(True),
    ]
    return table.with_columns(
        listed_name=pl.coalesce("org_name_display", "pub78_org_name", "last_name", "revoked_org_name"),
        listed_city=pl.coalesce("org_addr_city", "pub78_city", "last_city", "revoked_city"),
        listed_state=listed_state,
        was_revoked=was_revoked,
        is_open=revocation_stands(),
        is_listed_since=pl.any_horizontal(listed_since_posting),
        has_bmf=pl.lit(bool(bmfs)),
        has_pub78=pl.lit(pub78 is not None),
        bmf_covers=position.is_not_null(),
        bmf_is_as_new=(bmf_date >= pub78_date).fill_null(False),
        lists_are_current=pl.lit(not irs.faults),
        due=_revocation_due(bmf_date),
    )


def _covering_position(irs: IrsLists, state: pl.Expr, is_located: pl.Expr) -> pl.Expr:
    """Return the position in `irs.used` of the newest BMF that covers the state, or null if none does."""
    positions = []
    for position, release in enumerate(irs.used[BMF]):
        scope = release.manifest.scope
        covers = pl.lit(scope.national) | (is_located & area_of(state).is_in(scope.areas))
        positions.append(pl.when(covers).then(position))
    return pl.coalesce(*positions, pl.lit(None)).cast(pl.Int32)


def _look_up(irs: IrsLists, manifest: Manifest, eins: pl.Series, columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    if eins.is_empty():
        return pl.DataFrame(schema=columns)
    table = catalog.scan_processed(irs.workspace, manifest).filter(pl.col("ein").is_in(eins.implode()))
    return first_row_per_ein(table.select(list(columns)).collect())


def bmf_records(irs: IrsLists, eins: pl.Series) -> pl.DataFrame:
    """Return each EIN's record. An older BMF's record does not count if a newer BMF covers its state and lacks it."""
    found = [pl.DataFrame(schema=BMF_COLUMNS | {"bmf_position": pl.Int32()})]
    covered: list[str] = []
    for position, release in enumerate(irs.used[BMF]):
        records = _look_up(irs, release.manifest, eins, BMF_COLUMNS)
        records = records.filter(~area_of(pl.col("org_addr_state")).is_in(covered))
        found.append(records.with_columns(bmf_position=pl.lit(position, pl.Int32)))
        covered += release.manifest.scope.areas
    return first_row_per_ein(pl.concat(found)).with_columns(in_bmf=True)


def _pub78_records(irs: IrsLists, eins: pl.Series) -> pl.DataFrame:
    release = irs.newest(PUB78)
    records = _look_up(irs, release.manifest, eins, PUB78_COLUMNS) if release else pl.DataFrame(schema=PUB78_COLUMNS)
    return records.select("ein", pl.exclude("ein").name.prefix("pub78_")).with_columns(in_pub78=True)


def earlier_records(irs: IrsLists, eins: pl.Series, *columns: str) -> pl.DataFrame:
    """Return these columns of the EINs' records in the earlier BMFs, newest first, each with its `vintage`.

    `next_date` is the release date of the following vintage.
    """
    schema = {name: BMF_COLUMNS[name] for name in ("ein", *columns)}
    found = [pl.DataFrame(schema=schema | {"vintage": pl.String(), "next_date": pl.Date()})]
    newest = irs.newest(BMF)
    next_date = newest.date if newest else None
    for manifest in irs.earlier_bmfs():
        records = _look_up(irs, manifest, eins.drop_nulls().unique(), schema)
        found.append(records.with_columns(vintage=pl.lit(manifest.vintage), next_date=pl.lit(next_date, pl.Date)))
        next_date = catalog.parse_date(manifest.release_date)
    return pl.concat(found)


def add_guessed_names(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Add `guessed_name`, the name of the `best_ein` of each row that has no sure EIN."""
    eins = table.filter(pl.col("ein").is_null())["best_ein"].drop_nulls().unique()
    records = pl.concat([bmf_records(irs, eins), earlier_records(irs, eins, "org_name_display")], how="diagonal")
    names = first_row_per_ein(records).select(best_ein="ein", guessed_name="org_name_display")
    return table.join(names, "best_ein", "left", maintain_order="left")


def _add_history(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Add the last record of each organization that has left the BMF, and the last parent that a chapter had."""
    lacks_parent = IS_CHAPTER & pl.col("parent_ein").is_null()
    eins = table.filter(~pl.col("in_bmf") | lacks_parent)["ein"]
    history = earlier_records(
        irs, eins, "org_name_display", "org_addr_city", "org_addr_state", "parent_ein", "org_parent_name"
    )
    last_records = first_row_per_ein(history).select(
        "ein",
        last_listed="vintage",
        left_on="next_date",
        last_name="org_name_display",
        last_city="org_addr_city",
        last_state="org_addr_state",
    )
    last_parents = first_row_per_ein(history.drop_nulls("parent_ein")).select("ein", "parent_ein", "org_parent_name")
    table = table.join(last_records, "ein", "left", maintain_order="left")
    table = table.join(last_parents, "ein", "left", suffix="_before", maintain_order="left")
    return table.with_columns(
        pl.when(~pl.col("in_bmf")).then(pl.col("last_listed", "left_on")),
        parent_ein=pl.when(lacks_parent).then("parent_ein_before").otherwise("parent_ein"),
        org_parent_name=pl.when(lacks_parent).then("org_parent_name_before").otherwise("org_parent_name"),
    ).drop("parent_ein_before", "org_parent_name_before")


def _add_revocations(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Add each row's latest revocation as of its day, and `later_posting` if only a later list has a newer one."""
    in_force = irs.newest(REVOCATIONS)
    revocations = _latest_revocations(irs, in_force, table)
    revocations = revocations.rename({name: f"revoked_{name}" for name in ("org_name", "dba_name", "city", "state")})
    table = table.join(revocations, "row", "left", maintain_order="left")

    trusted = [each for each in irs.releases if each.manifest.dataset == REVOCATIONS and each.manifest.is_trusted]
    newest = trusted[-1] if trusted and trusted[-1] != in_force else None
    later = _latest_revocations(irs, newest, table).filter(~pl.col("is_reinstated"))
    table = table.join(later.select("row", later_posting="posting_date"), "row", "left", maintain_order="left")
    is_news = (pl.col("later_posting") > pl.col("posting_date")).fill_null(True)
    return table.with_columns(pl.when(is_news).then("later_posting"))


def _latest_revocations(irs: IrsLists, release: Release | None, rows: pl.DataFrame) -> pl.DataFrame:
    revocations = revocations_of(irs.workspace, release.manifest if release else None, rows["ein"])
    pairs = rows.select("row", "ein", "day").join(revocations, "ein", maintain_order="left_right")
    day = pl.col("day")
    if release:  # a list that was issued after the day can have postings that nobody could see then
        pairs = pairs.remove((day < release.last_issued) & (pl.col("posting_date") > day))
    pairs = pairs.with_columns(pl.col("is_reinstated") & (pl.col("reinstatement_date") <= day))
    return pairs.unique("row", keep="last").drop("ein", "day")


def _revocation_due(bmf_date: pl.Expr) -> pl.Expr:
    """Return the due date of a third missed return, which ends the exemption. It is null if over six months away.

    A return is due on the 15th of the fifth month after its tax year ends. With no return on record, the count starts
    from the ruling, except for a subordinate, whose ruling date is its group's.
    """
    ruling = OWN_RULING_DATE.dt
    year_end = pl.col("accounting_period").fill_null(12)
    first_year_end = pl.date(ruling.year() + (ruling.month() > year_end).cast(pl.Int32), year_end, 1)
    due = pl.coalesce("tax_period_ymd", first_year_end.dt.offset_by("-1y")).dt.offset_by("3y5mo14d")
    must_file = pl.col("filing_requirement_code").is_in([1, 2]) | (pl.col("pf_filing_requirement_code") == 1)
    # An old BMF knows nothing of the returns that have been filed since.
    known_until = pl.min_horizontal("day", bmf_date + pl.duration(days=catalog.OLDEST_IN_DAYS))
    is_possible = due.is_between(FIRST_AUTOMATIC_REVOCATION, known_until.dt.offset_by("6mo"))
    return pl.when(must_file & ~IS_TRUST & is_possible).then(due)
