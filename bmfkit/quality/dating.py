"""Dating a list by its content, because a server or a file name can give an old list a new date."""

from collections.abc import Iterator, Sequence

import polars as pl

from bmfkit.core.errors import DataError
from bmfkit.core.layout import Layout
from bmfkit.core.vintage import month_number, posting_day
from bmfkit.quality.gate import GateInput, GateOutcome, gate, gate_input_of
from bmfkit.quality.report import Report
from bmfkit.workspace import raw_copies
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import SIZEABLE_ROWS


def newest_month(months: pl.Series) -> str | None:
    """Return the latest of these YYYYMM numbers as YYYY-MM, or None if there are too few rows for it to date a list."""
    newest = months.max()
    if not isinstance(newest, int) or len(months) < SIZEABLE_ROWS:
        return None
    return f"{newest // 100}-{newest % 100:02}"


@gate(
    "warning",
    "The file is probably an older release, so bmfkit uses that earlier date as its release date.",
    tolerance=1,
)
def old_content(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The file is at most this many months older than its label, judging by its newest ruling or revocation."""
    implied = measured.raw.get("implied_release")
    if not implied or not measured.release or measured.reading["layout"] == Layout.LEGACY:
        return None
    lag = month_number(measured.release) - month_number(implied)
    return GateOutcome(
        failed=lag > tolerance,
        count=max(lag, 0),
        seen=f"The newest dates in the file match the {implied} release",
        expected=f"the {measured.release} release",
    )


@gate("error", "The source is an old copy, or its server is out of date. Get the current list.")
def releases_in_order(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The source is not a copy of a release that is older than the previous vintage, or than the build it replaces."""
    if not measured.previous_and_replaced or not measured.first_seen:
        return None
    newest = max(measured.previous_and_replaced, key=lambda baseline: baseline.release_date)
    is_older = measured.first_seen < newest.release_date and measured.source_sha256 != newest.source_sha256
    return GateOutcome(
        failed=is_older,
        count=int(is_older),
        seen=f"The same content was first released on {measured.first_seen}",
        expected=f"nothing older than {newest.vintage}",
    )


def first_seen(workspace: Workspace, dataset: str, measured: GateInput, manifests: Sequence[Manifest]) -> str | None:
    """Return the first date on which an earlier release had this content, or None if none had it."""
    if measured.source_kind == "sample":
        return None
    dates = [*_dates_downloaded(workspace, dataset, measured), *_dates_built(workspace, measured, manifests)]
    return min((date for date in dates if date[:7] < str(measured.release)), default=None)


def _dates_downloaded(workspace: Workspace, dataset: str, measured: GateInput) -> Iterator[str]:
    """Yield the IRS's date for each copy of this source, even if its vintage has been reissued or removed since."""
    for month in raw_copies.months(workspace, dataset):
        if month >= str(measured.release):
            continue
        try:
            copies = raw_copies.list_copies(workspace.paths(month, dataset))
        except DataError:
            continue  # `verify` reports a damaged receipt, which must not stop the other months
        for copy in copies:
            if copy.has_passed and copy.release_date and copy.sha256 == measured.source_sha256:
                yield copy.release_date


def _dates_built(workspace: Workspace, measured: GateInput, manifests: Sequence[Manifest]) -> Iterator[str]:
    """Yield the date of each earlier vintage that passed with the same rows, however its source was packed."""
    earlier = [each for each in manifests if each.is_trusted and each.release < str(measured.release)]
    if measured.raw["rows"] < SIZEABLE_ROWS:
        earlier = earlier[-1:]  # a small list can really change, and then change back
    for manifest in earlier:
        if manifest.source.sha256 == measured.source_sha256 and manifest.rows == measured.raw["rows"]:
            yield manifest.release_date
        elif manifest.rows_by_area == measured.raw["rows_by_area"] and "checksum" in measured.reading:
            report = Report.stored_with(manifest, workspace)
            if report and report.reading and report.reading.get("checksum") == measured.reading["checksum"]:
                yield manifest.release_date


def release_date(workspace: Workspace, manifest: Manifest, report: Report, manifests: Sequence[Manifest]) -> str:
    """Return the date that the vintage's source claims, or an earlier date if its content shows that it is older."""
    claimed = manifest.release_date
    if manifest.release_date[:7] < manifest.release:
        # The reason for the earlier date may be gone, so start again from the source's date.
        claimed = raw_copies.built_from(workspace, manifest).release_date or posting_day(manifest.release).isoformat()
    measured = gate_input_of(manifest, report)
    dates = [claimed, first_seen(workspace, manifest.dataset, measured, manifests) or claimed]
    is_old = any(check.name == old_content.name for check in report.with_status("warned"))
    if is_old and (implied := measured.raw["implied_release"]):
        dates.append(posting_day(implied).isoformat())
    return min(dates)


def describe_other_release(manifest: Manifest) -> str:
    """Say which release a vintage holds, or return "" if it holds that of its own month."""
    if manifest.release_date[:7] < manifest.release:
        return f"contains the IRS's release of {manifest.release_date}, judging by its data"
    if manifest.release != manifest.vintage:
        return f"contains the IRS's release of {manifest.release}, because NCCS labels its files with a later month"
    return ""
