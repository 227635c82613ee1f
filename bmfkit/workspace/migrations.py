"""Everything that bmfkit knows about older storage formats.

Old files are converted as they are read, so the rest of the package sees only today's types. Nothing is rewritten
until its month is built or judged again. Format 1 is what release 0.1.0 stored, and format 2 what 0.2.0 stored.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import polars as pl
import xxhash

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError
from bmfkit.core.files import STAGE_NAMES
from bmfkit.core.layout import AMOUNTS, LEGACY_CHARITIES_ONLY, Layout
from bmfkit.core.parquet import row_count
from bmfkit.core.unstable import footer_of
from bmfkit.lookups import bundled
from bmfkit.transforms.dictionary import FILED_COLUMNS
from bmfkit.transforms.financial import band_label, reported_amount
from bmfkit.transforms.identity.addresses import written_out
from bmfkit.workspace.documents import Fields
from bmfkit.workspace.paths import BMF, PAGE, REPORT

#: Format 1 has one hash of all code and lookups. This is its value with the bundled tables, whose digests follow.
FORMAT_1_BUNDLED_HASH = "3f2f2d99e710c919"
FORMAT_1_LOOKUP_DIGESTS = {
    "activity_code": "8cbb32ee0339cd13",
    "affiliation_code": "0e375339984c57c5",
    "asset_code": "f493fad17440267b",
    "deductibility_code": "ef3d7742a5af44f5",
    "filing_requirement_code": "d4269f3f4d097268",
    "foundation_code": "be09a871bdccf13d",
    "income_code": "f493fad17440267b",
    "legal_suffix": "17fdad6a0d480684",
    "name_abbreviation": "44feea847e58fc47",
    "name_override": "dce35649af802a74",
    "name_phrase": "108c20a331b22c0e",
    "name_vocabulary": "1e40bfdc21518793",
    "name_word": "e60aef0107d3c6a8",
    "ntee_code": "5c2cf8fb6fd8151d",
    "ntee_common_code": "b6d0708e0d766c13",
    "ntee_major_group": "12b35c2c4003da28",
    "nteev2_org_type": "e807cd2ad061ebd8",
    "nteev2_subsector": "b7396d21eb07d71f",
    "number_word": "7575a6563de2a1df",
    "numbered_road": "336961ed324f3e67",
    "organization_code": "4e296a2a98803a3c",
    "pf_filing_requirement_code": "f54e3d4e9e4fb227",
    "placeholder": "9e7418a435583733",
    "state_alias": "a0cba6b264767219",
    "status_code": "64a5cce4cbce4e54",
    "street_word": "2ca621f8733dbefd",
    "subsection_classification_code": "414261035c3efc67",
    "subsection_code": "c13b85103d034755",
    "usps_directional": "8a715b2e5cf75591",
    "usps_state": "1472d7ade1ee2797",
    "usps_street_suffix": "463db29e0e617648",
    "usps_unit": "53b7b2a1a0f70bae",
    "zip_prefix": "34c9a99d00b18c7b",
}
FORMAT_1_STAGES = ("identity", "classification", "activity", "temporal", "financial", "filing")
#: The default tolerances of release 0.1.0. That of any other gate was zero.
FORMAT_1_TOLERANCES = {
    "blank_fields": 0.1,
    "completeness_shift": 0.1,
    "malformed_lines": 0.0001,
    "nation_shrinks": 0.05,
    "state_shrinks": 0.2,
    "unparsed_values": 0.01,
    "unusable_eins": 0.0001,
}
#: The first rule version of the identity stage that writes cities out in full.
FULL_CITIES_SINCE = 3
#: The first rule version of the financial stage that stores null for an amount that was not reported.
NULL_AMOUNTS_SINCE = 2
AMOUNT_COLUMNS = [FILED_COLUMNS[field] for field in AMOUNTS]


def upgrade_manifest(fields: Fields, root: Path | None) -> Fields:
    """Convert a manifest's fields. `root` is its workspace, or None for a manifest that was read from a bucket."""
    if fields["format_version"] == 1:
        fields = _manifest_from_format_1(fields)
    # Release 0.2.0 could rewrite a format 1 manifest without adding these, so the format version does not tell.
    if fields.get("tolerances") is None:
        fields = fields | {"tolerances": _tolerances_in_report(fields, root)}
    return fields


def _manifest_from_format_1(fields: Fields) -> Fields:
    versions = dict.fromkeys((f"{fields['layout']} reader", *FORMAT_1_STAGES), "1")
    # Any other hash means that some table was the user's own, but not which table.
    lookups = FORMAT_1_LOOKUP_DIGESTS if fields["rules"] == FORMAT_1_BUNDLED_HASH else None
    only_charities = fields["layout"] == Layout.LEGACY and fields["vintage"] in LEGACY_CHARITIES_ONLY
    return fields | {
        "rules": {"versions": versions, "lookups": lookups},
        "scope": fields["scope"] | {"only_charities": only_charities},
        "outputs": {name: file for name, file in fields["outputs"].items() if name != PAGE},
    }


def _tolerances_in_report(fields: Fields, root: Path | None) -> dict[str, float]:
    """Return the tolerances that the user set. Format 1 recorded them only in the quality report."""
    if root is None:
        return {}
    try:
        checks = json.loads((root / fields["outputs"][REPORT]["path"]).read_bytes())["checks"]
        used = {check["name"]: check["tolerance"] for check in checks}
    except (OSError, ValueError, KeyError, TypeError):  # a lost report must not keep the table from opening
        return {}
    return {name: tolerance for name, tolerance in used.items() if tolerance != FORMAT_1_TOLERANCES.get(name, 0)}


def upgrade_report(fields: Fields) -> Fields:
    """Convert a quality report's fields. Formats 1 and 2 counted unreported assets under the label "$0"."""
    if fields["format_version"] <= 2 and fields.get("post_validation"):
        for band in fields["post_validation"]["counts"].get("size", []):
            if band["value"] == "$0":
                band["value"] = "$0 or not reported"
    return fields


def incomparable_columns(rule_versions: Mapping[str, str]) -> list[str]:
    """List the columns whose nulls, as a report counted them under these rule versions, differ from today's."""
    return AMOUNT_COLUMNS if _is_before(rule_versions, "financial", NULL_AMOUNTS_SINCE) else []


def refuse_to_drop_unsaved_lookups(vintage: str, runs: Iterable[Fields]) -> None:
    """Stop the rebuild of a month that was built with the user's lookups, which format 1 recorded only in the log."""
    lookups = None
    for run in runs:
        if (run["dataset"], run["vintage"], run["status"]) == (BMF, vintage, "built"):
            lookups = run["options"].get("lookups")
    if lookups:
        raise UsageError(
            f"{vintage} was built with your own lookup tables ({lookups}), by an older bmfkit that did not save them. "
            f"Pass them again with {option('lookups')}. To drop them, give {option('lookups', 'bundled')}."
        )


def checkpoint_metadata(path: Path, owner: str, own_inputs: Collection[str]) -> Fields:
    """Read the metadata of a format 1 checkpoint, which is in the parquet footer and not in a JSON file.

    Format 1 recorded no owner. In a folder that workspaces share, `owner` is not blank, and the checkpoint is taken to
    be this workspace's if it was made from one of `own_inputs`, the hashes of the workspace's raw copies.
    """
    footer = footer_of(path)
    recorded = json.loads(footer["bmfkit"])
    is_own = not owner or recorded["fingerprint"]["input"] in own_inputs
    return {
        "fingerprint": recorded["fingerprint"],
        "notes": recorded["notes"] or None,
        "version": "1",
        "rows": row_count(path),
        "checksum": _checksum_if_sealed(path, footer["seal"]),
        "owner": owner if is_own else "unknown",
    }


def _checksum_if_sealed(path: Path, seal: str) -> str:
    """Return the file's checksum, or "" if the file is damaged. The seal is a hash of every byte except its own."""
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        end = file.seek(-8, 2)
        footer_start = end - int.from_bytes(file.read(4), "little")
        file.seek(0)
        while chunk := file.read(min(1 << 20, max(footer_start - file.tell(), 0))):
            hasher.update(chunk)
        footer = file.read()
    without_seal = hasher.copy()
    before, _, after = footer.rpartition(seal.encode())
    without_seal.update(before + after)
    hasher.update(footer)
    return hasher.hexdigest() if seal == f"bmfkit-seal:{without_seal.hexdigest()}" else ""


def table_needs_upgrade(rule_versions: Mapping[str, str]) -> bool:
    """Say whether `upgrade_table` changes a processed table that was built under these rule versions."""
    has_short_cities = _is_before(rule_versions, "identity", FULL_CITIES_SINCE)
    has_false_zeros = _is_before(rule_versions, "financial", NULL_AMOUNTS_SINCE)
    return has_short_cities or has_false_zeros


def upgrade_table(table: pl.LazyFrame, rule_versions: Mapping[str, str]) -> pl.LazyFrame:
    """Convert a stored table to what today's queries expect.

    Format 1 kept cities as the IRS shortened them. Formats 1 and 2 kept the zeros that mean "not reported".
    """
    if _is_before(rule_versions, "identity", FULL_CITIES_SINCE):
        city = written_out(pl.col("org_addr_city"), pl.col("org_addr_state"), bundled("city_name"))
        table = table.with_columns(org_addr_city=city)
    if _is_before(rule_versions, "financial", NULL_AMOUNTS_SINCE):
        table = _without_false_zeros(table)
    return table


def versions_after_upgrade(rule_versions: Mapping[str, str]) -> dict[str, str]:
    """Return the rule versions whose values a table has after `upgrade_table`."""
    # A user's stage may have computed its own columns from the false zeros, and those columns cannot be converted.
    has_user_stages = any(name not in STAGE_NAMES and not name.endswith(" reader") for name in rule_versions)
    if _is_before(rule_versions, "financial", NULL_AMOUNTS_SINCE) and not has_user_stages:
        return {**rule_versions, "financial": str(NULL_AMOUNTS_SINCE)}
    return dict(rule_versions)


def _is_before(rule_versions: Mapping[str, str], stage: str, version: int) -> bool:
    return stage in rule_versions and int(rule_versions[stage]) < version


def _without_false_zeros(table: pl.LazyFrame) -> pl.LazyFrame:
    def filed(field: str) -> pl.Expr:
        return pl.col(FILED_COLUMNS[field])

    table = table.with_columns(reported_amount(field, filed).alias(FILED_COLUMNS[field]) for field in AMOUNTS)
    for kind in ("asset", "income"):
        label = f"{kind}_code_definition"
        corrected = band_label(pl.col(f"{kind}_code"), pl.col(label), pl.col(f"{kind}_amount"))
        table = table.with_columns(corrected.alias(label))
    return table
