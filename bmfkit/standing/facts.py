"""What the three lists say of each row, side by side."""

from collections.abc import Mapping

import polars as pl

from bmfkit.analysis.records import records_beside
from bmfkit.analysis.revocations import is_open, latest_revocations
from bmfkit.matching.agreement import AGREES, NAMED, SUGGESTED, likeness, name_checks
from bmfkit.matching.entries import IS_CHAPTER
from bmfkit.scope import area_of
from bmfkit.standing.held import Held
from bmfkit.store import catalog
from bmfkit.store.workspace import BMF, PUB78, REVOCATIONS

FROM_BMF = {
    **dict.fromkeys((*NAMED[:-1], "parent_ein", "org_parent_name", "exempt_organization_type"), pl.String()),
    **dict.fromkeys(("subsection_code", "foundation_code", "deductibility_code", "affiliation_code"), pl.Int32()),
    **dict.fromkeys(("filing_requirement_code", "pf_filing_requirement_code", "accounting_period"), pl.Int32()),
    **dict.fromkeys(("ruling_date", "tax_period_ymd"), pl.Date()),
}
FROM_PUB78 = dict.fromkeys(("org_name", "city", "state", "donee_codes"), pl.String())


def facts_of(held: Held, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` have an `ein`, and the `name` and `state` that were typed."""
    eins, revoked = rows["ein"], latest_revocations(held.workspace, held.lists[REVOCATIONS], rows["ein"], held.day)
    prefixed = {name: f"revoked_{name}" for name in ("org_name", "dba_name", "city", "state")}
    table = rows.join(revoked.rename(prefixed), "ein", "left", maintain_order="left")
    table = table.hstack(_beside(held, BMF, eins, FROM_BMF))
    table = table.hstack(_beside(held, PUB78, eins, FROM_PUB78).rename({name: f"pub78_{name}" for name in FROM_PUB78}))

    bmf, state = held.lists[BMF], pl.coalesce("org_addr_state", "pub78_state", "revoked_state", "state")
    is_elsewhere = pl.col("in_pub78") | pl.col("is_reinstated").is_not_null()  # with no state, it is abroad
    covers = pl.lit(bool(bmf and bmf.scope.national)) | pl.col("in_bmf")
    covers |= area_of(state).is_in(bmf.scope.areas if bmf else []) & (state.is_not_null() | is_elsewhere)
    listed_since = [
        pl.col(f"in_{name}") & (pl.lit(held.date_of(name), pl.Date) >= pl.col("posting_date")).fill_null(True)
        for name in (BMF, PUB78)
    ]
    dates = held.date_of(BMF), held.date_of(PUB78)
    return table.with_columns(
        *_name_checks(held, table),
        listed_name=pl.coalesce("org_name_display", "pub78_org_name", "revoked_org_name"),
        is_open=is_open(),
        is_listed_since=pl.any_horizontal(listed_since),
        bmf_covers=covers,
        bmf_is_as_new=pl.lit(bool(dates[0] and dates[1] and dates[0] >= dates[1])),
        lists_are_sound=pl.lit(not held.faults),
        due=_revocation_due(held),
    )


def _beside(held: Held, name: str, eins: pl.Series, columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The list's columns for each EIN, and whether it is `in_` the list."""
    if not (manifest := held.lists[name]):
        return pl.DataFrame(schema=columns).clear(len(eins)).with_columns(pl.lit(False).alias(f"in_{name}"))
    found = records_beside(held.workspace, manifest, eins, list(columns), False)
    return found.select(*columns, pl.col("bmf_vintage").is_not_null().alias(f"in_{name}"))


def _name_checks(held: Held, table: pl.DataFrame) -> pl.DataFrame:
    """A name may fit that of any list. One that `match` tied to this EIN needs no check."""
    names = table.select(pl.when(~pl.col("is_vouched_for")).then("name")).to_series()
    alike = likeness(names, table.select(NAMED))
    table = table.with_columns(pub78_dba_name=pl.lit(None, pl.String))
    for source in ("pub78", "revoked"):
        columns = [*(f"{source}_{part}" for part in ("org_name", "dba_name", "city", "state")), "affiliation_code"]
        # Publication 78 has no secondary names, so a chapter would pass there under its national one.
        is_settled = (
            table.select((alike == 1) | pl.col("dba_name").is_not_null() & IS_CHAPTER).to_series().fill_null(False)
        )
        other = likeness(names.set(is_settled, None), table.select(**dict(zip(NAMED, columns, strict=True))))
        alike = pl.select(pl.max_horizontal(pl.lit(alike), pl.lit(other))).to_series()
    bmf = held.lists[BMF]
    checks = name_checks(catalog.scan_processed(held.workspace, bmf) if bmf else None, table["ein"], names, alike)
    return checks.select(name_agrees=AGREES, suggested_ein=SUGGESTED)


def _revocation_due(held: Held) -> pl.Expr:
    """The third missed return is due on the 15th of the fifth month after its year. Null if that is not in view."""
    ruling, year_end = pl.col("ruling_date"), pl.col("accounting_period").fill_null(12)
    first_year_end = pl.date(ruling.dt.year() + (ruling.dt.month() > year_end).cast(pl.Int32), year_end, 1)
    due = pl.coalesce("tax_period_ymd", first_year_end.dt.offset_by("-1y")).dt.offset_by("3y5mo14d")
    files = pl.col("filing_requirement_code").is_in([1, 2]) | (pl.col("pf_filing_requirement_code") == 1)
    return pl.when(files & (due <= pl.lit(held.day).dt.offset_by("6mo"))).then(due)
