"""Adding the IRS's record to each row of a user's own table."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.analysis.eins import MATCH
from bmfkit.analysis.fields import select
from bmfkit.analysis.lists import read_list
from bmfkit.analysis.loading import scope_note
from bmfkit.analysis.places import PLACE_COLUMNS
from bmfkit.analysis.protection import check_output
from bmfkit.analysis.saving import save
from bmfkit.arguments import as_list
from bmfkit.errors import UsageError, warn
from bmfkit.files import PathLike
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.wording import counted

DATES = ("bmf_vintage", "bmf_release_date")
FOR_PEOPLE = (
    "org_name_display",
    "dba_name",
    "org_addr_city",
    "org_addr_state",
    "exempt_organization_type",
    "org_kind",
    "deductibility_code_definition",
    "ntee_code_definition",
    "ruling_date",
    "tax_period_ymd",
    "revenue_amount",
    "asset_amount",
)


def enrich(
    frame: Any,
    on: str | None = None,
    *,
    vintage: str | None = None,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    last_known: bool = False,
    sheet: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    verbatim: bool = False,
) -> Any:
    """Add the processed columns to a polars or pandas frame, and give back the same kind. A file gives polars.

    `on` names the EIN column; without it, the only one that fits is used. Rows, order and columns are kept, and an
    added column whose name is taken gets `_bmf` after it. `bmf_match` is matched, not_found or invalid_ein. With
    `last_known`, an EIN that has left gets its last record, `bmf_match` last_known, and that record's `bmf_vintage`
    and `bmf_release_date`.

    Of a workbook it reads every visible sheet that fits, or those in `sheet`; if several, `bmf_sheet` names each row's.
    With `output` it also writes the result, as `export` does. A workbook written from a workbook is a copy of it, with
    the columns added on the right: by default the dozen that a person wants, and with `columns="all"` every one.
    Those that an earlier run added to it are brought up to date.
    """
    workspace, given = Workspace.at(root), read_list(frame, on, as_list(sheet))
    if output:
        check_output(workspace, Path(output), given.path)
    manifest = catalog.choose(workspace, vintage, as_of)
    if output and given.can_be_extended_as(Path(output)):
        table = catalog.scan_processed(workspace, manifest)
        earlier = given.added_before([*table.collect_schema(), *PLACE_COLUMNS, *DATES])
        again = [name for name in earlier.values() if name not in (MATCH, *DATES)]
        names = [*again, *(select(table, columns or FOR_PEOPLE).collect_schema() if columns or not again else ())]
        added = _matches(workspace, manifest, given.eins, names, last_known or DATES[0] in earlier)
        remark = f"Added by bmfkit from the IRS's list of {manifest.vintage}, which covers {manifest.scope}."
        return given.extend_workbook(added, earlier, Path(output), remark)
    result = given.with_columns(_matches(workspace, manifest, given.eins, columns, last_known))
    if output and not isinstance(result, pl.DataFrame | pl.LazyFrame):
        raise UsageError("For a pandas frame, leave out `output`, and save the result with pandas.")
    if output:
        save(result, Path(output), workspace, verbatim=verbatim)
    return result


def find_records(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    """The first row for each EIN that is found, under `_ein`, with the vintage that it was found in."""
    searched = [manifest]
    if last_known:
        searched += [each for each in reversed(catalog.history(workspace)) if each.order < manifest.order]
    wanted, found = eins.drop_nulls().unique(), []
    asked = select(catalog.scan_processed(workspace, manifest), columns).collect_schema()
    for each in searched:
        table = catalog.scan_processed(workspace, each)
        names = [name for name in asked if name in (*table.collect_schema(), *PLACE_COLUMNS)]
        matching = table.filter(pl.col("ein").is_in(wanted.implode())).with_columns(_ein="ein")
        rows = select(matching, [*names, "_ein"]).collect()
        dated = {
            "bmf_vintage": pl.lit(each.vintage),
            "bmf_release_date": pl.lit(dt.date.fromisoformat(each.release_date)),
        }
        found.append(rows.filter(pl.col("_ein").is_first_distinct()).with_columns(**dated))
        if (wanted := wanted.filter(~wanted.is_in(rows["_ein"].implode()))).is_empty():
            break
    return pl.concat(found, how="diagonal_relaxed")


def _matches(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    records = find_records(workspace, manifest, eins, columns, last_known)
    rows = eins.alias("_ein").to_frame().join(records, on="_ein", how="left", maintain_order="left")
    match = pl.coalesce(
        pl.when(pl.col("_ein").is_null()).then(pl.lit("invalid_ein")),
        pl.when(pl.col("bmf_vintage").is_null()).then(pl.lit("not_found")),
        pl.when(pl.col("bmf_vintage") == manifest.vintage).then(pl.lit("matched")),
        pl.lit("last_known"),
    )
    rows = rows.select(match.alias("bmf_match"), *(DATES if last_known else []), pl.exclude("_ein", *DATES))
    if (missed := rows.filter(bmf_match="not_found").height) and not manifest.scope.national:
        warn(f"{counted(missed, 'row was', 'rows were')} not found in {manifest.vintage}.{scope_note(manifest)}")
    if (gone := rows.filter(bmf_match="last_known").height) and not manifest.scope.national:
        earlier = counted(gone, "organization is", "organizations are")
        warn(f"{earlier} known only from before {manifest.vintage}: closed, or now outside {manifest.scope}.")
    return rows
