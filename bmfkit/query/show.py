"""One organization: for a person to read, and traced to its sources."""

import datetime as dt
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from bmfkit.core.errors import NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.quality.report import Report
from bmfkit.query.fields import AMOUNTS
from bmfkit.query.filters import parse_eins
from bmfkit.query.load import scope_note
from bmfkit.query.records import find_records, is_open, revocation_story, revocations_of
from bmfkit.transforms.dictionary import as_filed, described
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REVOCATIONS, Workspace
from bmfkit.workspace.scope import areas_of

CHAPTERS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Organization:
    record: dict[str, Any]
    chapters: pl.DataFrame
    vintage: str
    release_date: str
    scope: str
    is_last_known: bool
    absence: str | None = None  # for a last known record, what is known of it since
    revocation: str | None = None  # its latest, if the revocation list is held
    is_revoked: bool = False  # since this vintage was released

    def __repr__(self) -> str:
        row = self.record

        def joined(*parts: object, by: str = ", ") -> str:
            return by.join(str(part) for part in parts if part)

        is_reported = any(row[name] != 0 for name in AMOUNTS.values())
        is_past, gifts = self.is_last_known or self.is_revoked, row["deductibility_code_definition"]
        facts = {
            "EIN": row["ein"],
            "Revocation": self.revocation and self.revocation[0].upper() + self.revocation[1:],
            "Also known as": row["dba_name"],
            "Last address" if is_past else "Address": row["org_addr_full"],
            "In care of": row["in_care_of_name_clean"],
            "Was" if is_past else "Type": joined(
                row["exempt_organization_type"], (row["org_kind"] or "").replace("_", " ")
            ),
            "Purposes": row["all_classifications_string"],
            "Foundation": row["foundation_code"] and row["foundation_code_definition"],
            "Gifts": gifts.replace(" are ", " were ") + " while it was listed" if gifts and is_past else gifts,
            "Field": joined(row["ntee_code_clean"], row["ntee_code_definition"], by=" "),
            "Activities": row["activity_code_definitions"],
            "Exempt from" if is_past else "Exempt since": row["ruling_date"] and f"{row['ruling_date']:%B %Y}",
            "Had to file" if is_past else "Files": "Form 990-PF"
            if row["pf_filing_requirement_code"]
            else row["filing_requirement_code_definition"],
            "Latest return": row["tax_period_ymd"] and f"year ending {row['tax_period_ymd']:%B %Y}",
            **{
                label: f"{'-' * (amount < 0)}${abs(amount):,}"
                for label, name in (("Assets", "asset"), ("Income", "income"), ("Revenue", "revenue"))
                if (amount := row[f"{name}_amount"]) is not None and is_reported
            },
            "Group": row["group_exemption_number"]
            and joined(row["group_exemption_number"], row["affiliation_code_definition"]),
            "Parent": row["parent_ein"] and f"{row['org_parent_name']} ({row['parent_ein']})",
            "Chapters": self.chapters.height and f"{self.chapters.height:,}",
        }
        lines = [
            row["org_name_display"] or "(no name)",
            *(f"  {label:<14}{fact}" for label, fact in facts.items() if fact),
        ]
        for ein, name, city, state, filed_as in self.chapters.head(CHAPTERS_SHOWN).rows():
            lines.append(f"    {joined(ein, name if name == filed_as else f'{name} ({filed_as})', city, state)}")
        if self.chapters.height > CHAPTERS_SHOWN:
            lines.append(f"    and more: bmfkit export --group {row['group_exemption_number']}")
        when = f"{self.absence}. This is its last known record, from" if self.is_last_known else "From"
        return "\n".join(
            [*lines, f"{when} vintage {self.vintage} (released {self.release_date}), covering {self.scope}."]
        )


def show(
    ein: str | int,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    last_known: bool = False,
) -> Organization:
    """One organization, with its parent or chapters, and any revocation.

    Args:
        ein: In any spelling.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        last_known: For one that has left, use its last record.
    """
    workspace = Workspace.at(root)
    asked = catalog.select_vintage(workspace, vintage, as_of)
    row, manifest = _find(workspace, asked, ein, last_known)
    record = row.row(0, named=True)
    table = catalog.scan_processed(workspace, manifest)
    name = pl.coalesce("dba_name", "org_name_display")
    chapters = table.filter(parent_ein=record["ein"]).select(
        "ein", name.alias("name"), "org_addr_city", "org_addr_state", "org_name_display"
    )
    chapters = chapters if record["group_exemption_is_member"] and not record["parent_ein"] else chapters.clear()
    absence = _absence(asked, record["org_addr_state_raw"]) if manifest != asked else None
    return Organization(
        record,
        chapters.collect(),
        manifest.vintage,
        manifest.release_date,
        str(manifest.scope),
        manifest != asked,
        absence,
        *_revocation(workspace, record["ein"], record["ruling_date"], manifest, as_of),
    )


def _revocation(
    workspace: Workspace, ein: str, ruling: dt.date | None, listed: Manifest, as_of: str | dt.date | None = None
) -> tuple[str | None, bool]:
    """The latest in words, and whether it is open and was posted after the vintage that `listed` the organization."""
    revocations = catalog.in_force(workspace, REVOCATIONS)
    rows = revocations_of(workspace, revocations, pl.Series([ein]), catalog.parse_date(as_of) if as_of else None)
    rows = rows.with_columns(ruling_date=pl.lit(ruling, pl.Date))
    is_news = is_open() & (pl.col("posting_date") > catalog.parse_date(listed.release_date)).fill_null(False)
    story, is_revoked = rows.select(story=revocation_story(), is_news=is_news).row(-1) if rows.height else (None, False)
    return story, is_revoked


def _absence(asked: Manifest, state: str) -> str:
    if asked.scope.national:
        return "No longer listed"
    if asked.scope.covers(areas_of([state])):
        return f"No longer listed in {asked.scope}: it has {asked.scope.absence}"
    return f"It may still be listed, since {asked.vintage} covers only {asked.scope}"


def explain(
    ein: str | int,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    last_known: bool = False,
) -> pl.DataFrame:
    """A row for each of an organization's values, with its raw fields, transform, lookup tables and source file.

    Args:
        ein: In any spelling.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        last_known: For one that has left, use its last record.
    """
    workspace = Workspace.at(root)
    row, manifest = _find(workspace, catalog.select_vintage(workspace, vintage, as_of), ein, last_known)
    row = find_records(workspace, manifest, row["ein"], None, False)  # with the columns that its own vintage has
    values, raw = row.cast(pl.String).row(0, named=True), row.select(as_filed()).row(0, named=True)
    lineage = described(manifest.columns)
    inputs = values | {field: raw[field] for field in manifest.fields}
    filed = [
        " | ".join(inputs.get(field) or "" for field in fields.split(", ")) or None
        for fields in lineage["source_columns"]
    ]
    return lineage.select(
        column="name",
        value=pl.Series([values.get(name) for name in lineage["name"]], dtype=pl.String),
        raw_fields="source_columns",
        raw_values=pl.Series(filed, dtype=pl.String),
        transform="transform",
        lookup_tables="lookup_tables",
        source_file=pl.lit(_source_file(workspace, manifest, values["ein"]), pl.String),
    )


def _find(
    workspace: Workspace, manifest: Manifest, value: str | int, last_known: bool
) -> tuple[pl.DataFrame, Manifest]:
    ein = parse_eins([value])[0]
    row = find_records(workspace, manifest, pl.Series([ein]), None, last_known)
    if row.is_empty():
        hint = " Nor is it in an earlier one." if last_known else " If it has left, try --last-known (last_known=True)."
        for later in (each for each in catalog.manifests(workspace) if each.order > manifest.order):
            if find_records(workspace, later, pl.Series([ein]), "ein", False).height:
                hint = f" It is in {later.vintage}: give --vintage {later.vintage}."
        story, _ = _revocation(workspace, ein, None, manifest)
        why = f" It was {story}." if story else scope_note(manifest)
        raise NotFoundError(f"EIN {ein} is not in vintage {manifest.vintage}.{why}{hint}")
    return row.drop("_ein", "bmf_vintage", "bmf_release_date"), catalog.named(workspace, row["bmf_vintage"][0])


def _source_file(workspace: Workspace, manifest: Manifest, ein: str) -> str | None:
    """Rows keep their order, so a row's number tells its file."""
    report = Report.stored_with(manifest, workspace)
    if not (report and report.reading):
        return None
    files, folder = report.reading["files"], PurePosixPath(manifest.source.files[0].path).parent
    number = (
        catalog.scan_processed(workspace, manifest)
        .with_row_index()
        .filter(ein=ein)
        .select("index")
        .collect()
        .item(0, 0)
    )
    ends = accumulate(file["rows"] for file in files)
    return next(str(folder / file["name"]) for file, end in zip(files, ends, strict=True) if number < end)
