"""Names labeled with their correct EINs, split into a tuning half and a held-out half that is used only for scoring."""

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
INPUT_COLUMNS = ["name", "street", "city", "state", "zip"]


def real_data() -> Path:
    return Path(os.environ["BMFKIT_REAL_DATA"])


def is_held_out(ein: str) -> bool:
    return hashlib.sha256(ein.replace("-", "").zfill(9).encode()).digest()[0] % 2 == 1


def half_of(table: pl.DataFrame, held_out: bool) -> pl.DataFrame:
    return table.filter(pl.Series([is_held_out(ein) == held_out for ein in table["ein"]], dtype=pl.Boolean))


def typed_names(held_out: bool) -> pl.DataFrame:
    """Return names that people typed. `answer` is the correct EIN, or null if the organization is not listed."""
    pairs = half_of(pl.read_csv(real_data() / "matching/pairs.csv", infer_schema=False), held_out)
    negatives = half_of(pl.read_csv(real_data() / "matching/negatives.csv", infer_schema=False), held_out)
    answer = pl.col("ein").str.replace("-", "").str.zfill(9).str.replace("^(..)", "$1-")
    names = pl.concat([pairs.with_columns(answer=answer), negatives], how="diagonal")
    return names.select("source", *INPUT_COLUMNS, "answer")


def disturbed_chapters(bmf: pl.DataFrame, held_out: bool, seed: int) -> pl.DataFrame:
    """Return chapters' names as a person might type them, with the style of typing in `source`.

    The style "another number" names a chapter that does not exist, so its `answer` is null.
    """
    rng = random.Random(seed)
    chapters = half_of(bmf.filter(affiliation_code=9).drop_nulls(["ein", "org_addr_state"]), held_out)
    rows = []
    for chapter in chapters.sample(CHAPTERS, seed=seed).iter_rows(named=True):
        city = (chapter["org_addr_city"] or "").title()
        short_form = _short_form(chapter, city)
        prefers_short_form = short_form is not None and rng.random() < 0.7
        names = {"short form": short_form} if prefers_short_form else _long_forms(chapter, city)
        style = rng.choice(list(names))
        rows.append(
            {
                "source": style,
                "name": names[style],
                "city": city if rng.random() < 0.5 else None,
                "state": chapter["org_addr_state"],
                "answer": None if style == "another number" else chapter["ein"],
            }
        )
    return pl.DataFrame(rows, dict.fromkeys(["source", *INPUT_COLUMNS, "answer"], pl.String))


def _long_forms(chapter: dict, city: str) -> dict[str, str]:
    national = chapter["org_name_display"]
    own = chapter["dba_name"] or ""
    names = {"national name alone": national, "national name and town": f"{national} of {city}"}
    if own:
        names["both names"] = f"{national} - {own}"
        names["own name alone"] = own
    if number := re.search("[0-9]+", own):
        wrong_number = str(int(number[0]) + 90_000)
        names["national name and number"] = f"{national} #{number[0]}"
        names["another number"] = f"{national} {own.replace(number[0], wrong_number)}"
    return names


def _short_form(chapter: dict, city: str) -> str | None:
    """Return the chapter's everyday name, such as "Elks Lodge 12", if it has one."""
    template = SHORT_FORMS.get(chapter["org_name_raw"])
    own = chapter["dba_name"] or ""
    if template is None or "AUX" in own.upper():
        return None
    if "{number}" not in template:
        return template.format(city=city)
    number = re.search("[0-9]+", own)
    return template.format(number=int(number[0])) if number else None


def without(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Blank out some columns, as if the user had not given them."""
    return table.with_columns(pl.lit(None, pl.String).alias(name) for name in columns)
