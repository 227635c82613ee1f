"""What bmfkit 0.1.0 stored, in today's terms. Nothing is rewritten until its month is built or judged again."""

import json
from collections.abc import Mapping
from pathlib import Path

import polars as pl
import xxhash

from bmfkit.core.layout import LEGACY_CHARITIES_ONLY, Layout
from bmfkit.core.parquet import row_count
from bmfkit.core.unstable import footer_of
from bmfkit.lookups import bundled
from bmfkit.transforms.identity.addresses import written_out
from bmfkit.workspace.documents import Fields
from bmfkit.workspace.paths import PAGE

#: 0.1.0 recorded one hash of its code and lookups. This is its value with the bundled tables, whose digests follow.
BUNDLED_RULES = "3f2f2d99e710c919"
BUNDLED_DIGESTS = {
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
#: The first rule version of the identity stage that writes cities out in full.
FULL_CITIES_SINCE = 3
STAGES = ("identity", "classification", "activity", "temporal", "financial", "filing")


def manifest(fields: Fields) -> Fields:
    versions = dict.fromkeys((f"{fields['layout']} reader", *STAGES), "1")
    # Under any other hash, some table was the user's own, and there is no telling which.
    lookups = BUNDLED_DIGESTS if fields["rules"] == BUNDLED_RULES else None
    only_charities = fields["layout"] == Layout.LEGACY and fields["vintage"] in LEGACY_CHARITIES_ONLY
    return fields | {
        "rules": {"versions": versions, "lookups": lookups},
        "scope": fields["scope"] | {"only_charities": only_charities},
        "outputs": {name: file for name, file in fields["outputs"].items() if name != PAGE},
    }


def checkpoint_label(path: Path) -> Fields:
    """A checkpoint had its label in its footer."""
    footer = footer_of(path)
    label = json.loads(footer["bmfkit"])
    known = {"version": "1", "rows": row_count(path), "checksum": footer["seal"], "owner": None}
    return known | {"fingerprint": label["fingerprint"], "notes": label["notes"] or None}


def has_its_seal(path: Path, seal: str) -> bool:
    """The seal, also in the footer, is a hash of every byte but its own."""
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        end = file.seek(-8, 2)
        footer_start = end - int.from_bytes(file.read(4), "little")
        file.seek(0)
        while chunk := file.read(min(1 << 20, max(footer_start - file.tell(), 0))):
            hasher.update(chunk)
        before, _, after = file.read().rpartition(seal.encode())
    hasher.update(before + after)
    return seal == f"bmfkit-seal:{hasher.hexdigest()}"


def table_needs_upgrade(rule_versions: Mapping[str, str]) -> bool:
    """Say whether `upgrade_table` changes a processed table that was built under these rule versions."""
    return int(rule_versions.get("identity", FULL_CITIES_SINCE)) < FULL_CITIES_SINCE


def upgrade_table(table: pl.LazyFrame, rule_versions: Mapping[str, str]) -> pl.LazyFrame:
    """Convert a stored table to what today's queries expect. 0.1.0 kept cities as the IRS shortened them."""
    if not table_needs_upgrade(rule_versions):
        return table
    city = written_out(pl.col("org_addr_city"), pl.col("org_addr_state"), bundled("city_name"))
    return table.with_columns(org_addr_city=city)
