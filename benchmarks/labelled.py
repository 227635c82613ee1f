"""Names with their right EINs, in two halves: one to tune on, and one that is only ever scored."""

import hashlib
import os
import random
import re
from pathlib import Path

import polars as pl

CHAPTERS = 3000
SHORT_FORMS = {
    "AMERICAN LEGION": "American Legion Post {number}",
    "AMERICAN LEGION AUXILIARY": "American Legion Auxiliary Unit {number}",
    "BENEVOLENT & PROTECTIVE ORDER OF ELKS OF THE USA": "Elks Lodge {number}",
    "DISABLED AMERICAN VETERANS": "DAV Chapter {number}",
    "FRATERNAL ORDER OF EAGLES": "Eagles Aerie {number}",
    "INTERNATIONAL ASSOCIATION OF LIONS CLUBS": "{city} Lions Club",
    "KIWANIS INTERNATIONAL INC": "Kiwanis Club of {city}",
    "KNIGHTS OF COLUMBUS": "Knights of Columbus Council {number}",
    "ROTARY INTERNATIONAL": "Rotary Club of {city}",
    "UNITED STEELWORKERS": "Steelworkers Local {number}",
}
CELLS = ["name", "street", "city", "state", "zip"]


def data() -> Path:
    return Path(os.environ["BMFKIT_REAL_DATA"])


def is_held_out(ein: str) -> bool:
    return hashlib.sha256(ein.replace("-", "").zfill(9).encode()).digest()[0] % 2 == 1


def half_of(table: pl.DataFrame, held_out: bool) -> pl.DataFrame:
    return table.filter(pl.Series([is_held_out(ein) == held_out for ein in table["ein"]], dtype=pl.Boolean))


def typed_names(held_out: bool) -> pl.DataFrame:
    """What people typed. `answer` is null for an organization that is not listed."""
    pairs, negatives = (
        half_of(pl.read_csv(data() / f"matching/{name}.csv", infer_schema=False), held_out)
        for name in ("pairs", "negatives")
    )
    answer = pl.col("ein").str.replace("-", "").str.zfill(9).str.replace("^(..)", "$1-")
    return pl.concat([pairs.with_columns(answer=answer), negatives], how="diagonal").select("source", *CELLS, "answer")


def disturbed_chapters(listed: pl.DataFrame, held_out: bool, seed: int) -> pl.DataFrame:
    """Chapters as a person might type them. `source` says how; with "another number", the answer is not this one."""
    chance, rows = random.Random(seed), []
    chapters = half_of(listed.filter(affiliation_code=9).drop_nulls(["ein", "org_addr_state"]), held_out)
    for row in chapters.sample(CHAPTERS, seed=seed).iter_rows(named=True):
        national, own, city = row["org_name_display"], row["dba_name"] or "", (row["org_addr_city"] or "").title()
        number = re.search("[0-9]+", own)
        ways = {"national name alone": national, "national name and town": f"{national} of {city}"}
        if own:
            ways |= {"both names": f"{national} - {own}", "own name alone": own}
        if number:
            ways["national name and number"] = f"{national} #{number[0]}"
            ways["another number"] = f"{national} {own.replace(number[0], str(int(number[0]) + 90_000))}"
        if (
            (short := SHORT_FORMS.get(row["org_name_raw"]))
            and (number or "{number}" not in short)
            and "AUX" not in own.upper()
        ):
            ways = (
                {"short form": short.format(number=number and int(number[0]), city=city)}
                if chance.random() < 0.7
                else ways
            )
        way = chance.choice(list(ways))
        place = {"city": city if chance.random() < 0.5 else None, "state": row["org_addr_state"]}
        rows.append(
            {"source": way, "name": ways[way], **place, "answer": None if way == "another number" else row["ein"]}
        )
    return pl.DataFrame(rows, dict.fromkeys(["source", *CELLS, "answer"], pl.String))


def without(table: pl.DataFrame, *cells: str) -> pl.DataFrame:
    return table.with_columns(pl.lit(None, pl.String).alias(name) for name in cells)
