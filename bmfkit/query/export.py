"""A slice of a vintage as files."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import polars as pl

from bmfkit.core.files import PathLike
from bmfkit.query.fields import FIELDS, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import scan
from bmfkit.query.output import check_output, save
from bmfkit.workspace.paths import Workspace


@takes_filters
def export(
    path: PathLike,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    by_state: bool = False,
    verbatim: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Write what `load` would give, and list each file with its rows.

    Args:
        path: Ends in .csv, .parquet, .xlsx or .dta.
        vintage, root, as_of, columns, sort, limit, filters: As in `load`.
        by_state: orgs.csv becomes orgs_AK.csv and so on, and orgs_no_state.csv for foreign rows.
        verbatim: In a CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    """
    target = Path(path)
    workspace = Workspace.at(root)
    check_output(workspace, target)
    table = scan(vintage, root=root, as_of=as_of, sort=sort, limit=limit, **filters)
    parts = {target: select(table, columns)}
    if by_state:
        rows = pl.concat([select(table, columns), table.select(_state=FIELDS["state"])], how="horizontal").collect()
        groups = rows.partition_by("_state", as_dict=True, include_key=False)
        parts = {
            target.with_stem(f"{target.stem}_{state or 'no_state'}"): part.lazy() for (state,), part in groups.items()
        }
    for file in parts:
        check_output(workspace, file)
    written = []
    for file, part in sorted(parts.items()):
        save(part, file, workspace, verbatim=verbatim)
        written.append((str(file), part.select(pl.len()).collect().item()))
    return pl.DataFrame(written, {"path": pl.String, "rows": pl.Int64}, orient="row")
