"""Showing one organization, and tracing its values to their sources."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.core.layout import AMOUNTS as AMOUNT_FIELDS
from bmfkit.quality.report import Report
from bmfkit.query.fields import AMOUNTS, HAS_GROUP_RULING
from bmfkit.query.load import scope_note
from bmfkit.query.records import (
    RULING_COLUMNS,
    VINTAGE_COLUMNS,
    describe_revocation,
    find_records,
    parse_eins,
    revocation_stands,
    revocations_of,
)
from bmfkit.transforms.dictionary import as_filed, described
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REVOCATIONS, Workspace
from bmfkit.workspace.scope import areas_of

CHAPTERS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Organization:
    """One organization, as `show` returns it. Print it for a readable summary.

    Attributes:
        record: The organization's row, as a dict from column name to value.
        chapters: If the organization leads a group exemption, a row for each chapter, with the columns `ein`, `name`,
            `org_addr_city`, `org_addr_state` and `org_name_display`. Otherwise empty.
        vintage: The vintage that the record is from, like "2026-04".
        release_date: The day on which the IRS released that vintage, like "2026-04-14".
        scope: What that vintage covers, like "the nation" or "MT, WY".
        is_last_known: True if the vintage that you asked for lacks the EIN, and the record is from an earlier vintage.
        absence: For a last known record, a sentence that says what the organization's absence means. Otherwise None.
        revocation: The latest automatic revocation in words. None if there is none, or the revocations are not built.
        is_revoked: True if a revocation was posted after the record's vintage was released, and still stands.
    """

    record: dict[str, Any]
    chapters: pl.DataFrame
    vintage: str
    release_date: str
    scope: str
    is_last_known: bool
    absence: str | None = None
    revocation: str | None = None
    is_revoked: bool = False

    def __repr__(self) -> str:
        lines = [self.record["org_name_display"] or "(no name)"]
        lines += [f"  {label:<14}{fact}" for label, fact in self._facts().items() if fact]
        lines += self._chapter_lines()
        source = f"vintage {self.vintage} (released {self.release_date}), covering {self.scope}."
        if self.is_last_known:
            lines.append(f"{self.absence}. This is its last known record, from {source}")
        else:
            lines.append(f"From {source}")
        return "\n".join(lines)

    def _facts(self) -> dict[str, str | None]:
        """Return the summary's lines by label. An organization that has left is described in the past tense."""
        row = self.record
        is_past = self.is_last_known or self.is_revoked
        facts = {"EIN": row["ein"]}
        if self.revocation:
            facts["Revocation"] = self.revocation[0].upper() + self.revocation[1:]
        facts["Also known as"] = row["dba_name"]
        facts["Last address" if is_past else "Address"] = row["org_addr_full"]
        facts["In care of"] = row["in_care_of_name_clean"]
        kind = (row["org_kind"] or "").replace("_", " ")
        facts["Was" if is_past else "Type"] = _joined(row["exempt_organization_type"], kind)
        facts["Purposes"] = row["all_classifications_string"]
        if row["foundation_code"]:
            facts["Foundation"] = row["foundation_code_definition"]
        if gifts := row["deductibility_code_definition"]:
            facts["Gifts"] = f"{gifts.replace(' are ', ' were ')} while it was listed" if is_past else gifts
        facts["Field"] = _joined(row["ntee_code_clean"], row["ntee_code_definition"], separator=" ")
        facts["Activities"] = row["activity_code_definitions"]

        if row["ruling_date"] and _has_group_ruling(row):
            facts["Group ruling"] = f"{row['ruling_date']:%B %Y} (the IRS does not say when this organization joined)"
        elif row["ruling_date"]:
            facts["Exempt from" if is_past else "Exempt since"] = f"{row['ruling_date']:%B %Y}"
        form = "Form 990-PF" if row["pf_filing_requirement_code"] else row["filing_requirement_code_definition"]
        facts["Had to file" if is_past else "Files"] = form
        if row["tax_period_ymd"]:
            facts["Latest return"] = f"year ending {row['tax_period_ymd']:%B %Y}"
        facts |= {name.capitalize(): _dollars(row[column]) for name, column in AMOUNTS.items()}

        if row["group_exemption_number"]:
            facts["Group"] = _joined(row["group_exemption_number"], row["affiliation_code_definition"])
        if row["parent_ein"]:
            facts["Parent"] = f"{row['org_parent_name']} ({row['parent_ein']})"
        if self.chapters.height:
            facts["Chapters"] = f"{self.chapters.height:,}"
        return facts

    def _chapter_lines(self) -> list[str]:
        lines = []
        for ein, name, city, state, legal_name in self.chapters.head(CHAPTERS_SHOWN).rows():
            names = name if name == legal_name else f"{name} ({legal_name})"
            lines.append(f"    {_joined(ein, names, city, state)}")
        if self.chapters.height > CHAPTERS_SHOWN:
            lines.append(f"    and more: bmfkit export --group {self.record['group_exemption_number']}")
        return lines


def _ruling_of(record: Mapping[str, Any]) -> pl.DataFrame:
    """Return the record's RULING_COLUMNS as one row. They are null for an empty record."""
    return pl.DataFrame({name: [record.get(name)] for name in RULING_COLUMNS}, RULING_COLUMNS)


def _has_group_ruling(record: Mapping[str, Any]) -> bool:
    return bool(_ruling_of(record).select(HAS_GROUP_RULING).item())


def _joined(*parts: str | None, separator: str = ", ") -> str:
    return separator.join(part for part in parts if part)


def _dollars(amount: int | None) -> str | None:
    if amount is None:
        return None
    return f"-${-amount:,}" if amount < 0 else f"${amount:,}"


def show(
    ein: str | int,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    last_known: bool = False,
) -> Organization:
    """Look up one organization, with its parent or chapters and any revocation.

    Args:
        ein: The EIN, as text or a number, with or without the hyphen.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        last_known: If the organization is no longer listed, use its last record from an earlier vintage.

    Returns:
        An `Organization`, which prints as a summary and has the whole row in `record`.

    Raises:
        UsageError: `ein` is not an EIN.
        NotFoundError: The vintage has not been built, or does not list the EIN.

    Example:
        >>> organization = bmfkit.show("07-0000001")
        >>> organization.record["org_name_display"]
        'Made-Up Order of the Sample'
        >>> organization.chapters.height
        14
    """
    workspace = Workspace.at(root)
    requested = catalog.select_vintage(workspace, vintage, as_of)
    row, manifest = _find(workspace, requested, ein, last_known)
    record = row.row(0, named=True)
    is_last_known = manifest != requested
    day = catalog.parse_date(as_of) if as_of else None
    revocation, is_revoked = _latest_revocation(workspace, manifest, record, day)
    return Organization(
        record=record,
        chapters=_chapters(workspace, manifest, record),
        vintage=manifest.vintage,
        release_date=manifest.release_date,
        scope=manifest.coverage,
        is_last_known=is_last_known,
        absence=_absence(requested, record["org_addr_state_raw"]) if is_last_known else None,
        revocation=revocation,
        is_revoked=is_revoked,
    )


def _chapters(workspace: Workspace, manifest: Manifest, record: dict[str, Any]) -> pl.DataFrame:
    rows = catalog.scan_processed(workspace, manifest).filter(parent_ein=record["ein"])
    name = pl.coalesce("dba_name", "org_name_display").alias("name")
    chapters = rows.select("ein", name, "org_addr_city", "org_addr_state", "org_name_display")
    may_be_parent = record["group_exemption_is_member"] and not record["parent_ein"]
    return chapters.collect() if may_be_parent else chapters.clear().collect()


def _latest_revocation(
    workspace: Workspace, manifest: Manifest, record: Mapping[str, Any], day: dt.date | None = None
) -> tuple[str | None, bool]:
    """Describe the record's latest revocation, and say whether it still stands and was posted after this vintage."""
    rows = revocations_of(workspace, catalog.in_force(workspace, REVOCATIONS), pl.Series([record["ein"]]), day)
    if rows.is_empty():
        return None, False
    is_newer = (pl.col("posting_date") > catalog.parse_date(manifest.release_date)).fill_null(False)
    latest = rows.tail(1).hstack(_ruling_of(record))
    story, is_revoked = latest.select(story=describe_revocation(), is_revoked=revocation_stands() & is_newer).row(0)
    return story, is_revoked


def _absence(manifest: Manifest, state: str) -> str:
    """Say what it means that this vintage lacks an organization which was last listed in `state`."""
    if manifest.scope.national:
        return "No longer listed"
    if manifest.scope.covers(areas_of([state])):
        return f"No longer listed in {manifest.scope}: it has {manifest.scope.absence}"
    return f"It may still be listed, since {manifest.vintage} covers only {manifest.scope}"


def explain(
    ein: str | int,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    last_known: bool = False,
) -> pl.DataFrame:
    """Trace each of an organization's values to its raw fields, transform, lookup tables and source file.

    Args:
        ein: The EIN, as text or a number, with or without the hyphen.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        last_known: If the organization is no longer listed, use its last record from an earlier vintage.

    Returns:
        A DataFrame with a row for each processed column: `column`, `value`, `raw_fields`, `raw_values`, `transform`,
        `lookup_tables` and `source_file`. The raw value of an amount that was not reported is given as "0 or blank".

    Raises:
        UsageError: `ein` is not an EIN.
        NotFoundError: The vintage has not been built, or does not list the EIN.

    Example:
        >>> lineage = bmfkit.explain("07-0000001")
        >>> lineage.filter(column="ein").select("value", "raw_fields", "raw_values", "transform").row(0)
        ('07-0000001', 'EIN', '070000001', 'transform_ein')
    """
    workspace = Workspace.at(root)
    row, manifest = _find(workspace, catalog.select_vintage(workspace, vintage, as_of), ein, last_known)
    if last_known:  # the record's own vintage may have columns that the requested vintage lacks
        row, _ = _find(workspace, manifest, ein, last_known=False)
    values = row.cast(pl.String).row(0, named=True)
    filed = row.select(as_filed()).row(0, named=True)
    filed |= {field: "0 or blank" for field in AMOUNT_FIELDS if filed[field] is None}  # the table stores null for both
    inputs = values | {field: filed[field] for field in manifest.fields}  # a user's transform can read either kind

    lineage = described(manifest.columns)
    raw_values = []
    for fields in lineage["source_columns"]:
        text = " | ".join(inputs.get(field) or "" for field in fields.split(", "))
        raw_values.append(text or None)
    return lineage.select(
        column="name",
        value=pl.Series([values.get(name) for name in lineage["name"]], dtype=pl.String),
        raw_fields="source_columns",
        raw_values=pl.Series(raw_values, dtype=pl.String),
        transform="transform",
        lookup_tables="lookup_tables",
        source_file=pl.lit(_source_file(workspace, manifest, values["ein"]), pl.String),
    )


def _source_file(workspace: Workspace, manifest: Manifest, ein: str) -> str | None:
    """Return the source file of the EIN's row. Rows keep their order, so the row's position identifies the file."""
    report = Report.stored_with(manifest, workspace)
    if not (report and report.reading):
        return None
    eins = catalog.scan_processed(workspace, manifest).select("ein").with_row_index("position")
    position = eins.filter(ein=ein).collect()["position"][0]
    files = report.reading["files"]
    ends = accumulate(file["rows"] for file in files)
    name = next(file["name"] for file, end in zip(files, ends, strict=True) if position < end)
    return str(PurePosixPath(manifest.source.files[0].path).parent / name)


def _find(
    workspace: Workspace, manifest: Manifest, value: str | int, last_known: bool
) -> tuple[pl.DataFrame, Manifest]:
    """Return the EIN's row, and the vintage in which the row was found."""
    (ein,) = parse_eins([value])
    row = find_records(workspace, manifest, pl.Series([ein]), None, last_known)
    if row.is_empty():
        raise _not_found(workspace, manifest, ein, last_known)
    return row.drop("_ein", *VINTAGE_COLUMNS), catalog.named(workspace, row["bmf_vintage"][0])


def _not_found(workspace: Workspace, manifest: Manifest, ein: str, last_known: bool) -> NotFoundError:
    revocation, _ = _latest_revocation(workspace, manifest, {"ein": ein})
    reason = f" It was {revocation}." if revocation else scope_note(manifest)
    advice = "Nor is it in an earlier vintage." if last_known else f"If it has left, try {option('last_known', True)}."
    later_months = [month for month in catalog.manifests(workspace) if month.order > manifest.order]
    for month in reversed(later_months):
        if find_records(workspace, month, pl.Series([ein]), "ein", last_known=False).height:
            advice = f"It is in {month.vintage}: give {option('vintage', month.vintage)}."
            break
    return NotFoundError(f"EIN {ein} is not in vintage {manifest.vintage}.{reason} {advice}")
