"""What a person typed: the place, and the ways to read the name."""

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.matching.words import any_word, door, plain, spelled
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.text import EDGE, only

PLACE = ("street", "city", "state", "zip")
LONGEST_NAME, MOST_NAMES = 300, 3
#: HUD's, like 083-EE097-NP-WAH and ME36-H017-342, and any number too long to be a chapter's.
PROJECT_NUMBER = (
    rf"(?:{EDGE}(?:HUD|FHA|PROJECT|PROJ|NO|NUMBER|GRANTEE)[ .#]+)*{EDGE}"
    r"(?:[0-9]{3}(?:[- ]*[A-Z]{2}[- ]*[0-9]{3}|[- ]*[0-9]{5}|-[0-9]{3}-)|[A-Z]{2}[0-9]{2}-?[A-Z][0-9]{3}|[0-9]{7})\S*"
)
AND_OTHERS = rf"(?:{EDGE}AND|&) (?:ITS )?(?:SUBSID|AFFI?L|RELATED |CONTROLLED |SUBS?{EDGE}).*"
ALSO_KNOWN_AS = (
    rf"{EDGE}(?:T/A|[DFA][/. ]{{0,2}}[BK][/. ]{{0,2}}A|DOING BUSINESS AS|FORMERLY(?: KNOWN AS)?|ALSO KNOWN AS){EDGE}"
)
BEFORE_AN_ASIDE = (
    rf"^(.+?)(?: *\(| +[-\u2013\u2014] |/|,? (?:INC|INCORPORATED|CORP|CORPORATION|LLC|LTD|C/O|ATTN){EDGE})"
)
LAST_LINE = r"(?:^|, *)([^,]+?),? +([A-Z]{2})\.?(?:,? +([0-9]{5})(?:-[0-9]{4})?)?$"


def readings(names: pl.Series) -> pl.DataFrame:
    """For each `row`, each way to read its name as `typed`.

    "A DBA B" is two names. Each is also read without any aside, as "A" for "A Inc. - Casper office". The `unabridged`
    name is kept beside that, since the aside may be what tells a chapter from its parent.
    """
    name = pl.col("name")
    cleaned = name.str.head(LONGEST_NAME).str.to_uppercase().str.replace_all(f"{PROJECT_NUMBER}|{AND_OTHERS}", " ")
    each = cleaned.str.replace_all(ALSO_KNOWN_AS, "\0").str.split("\0").list.head(MOST_NAMES)
    table = pl.DataFrame({"name": names}).with_row_index("row").with_columns(each).explode("name")
    table = table.select(
        "row",
        is_alias=~pl.col("row").is_first_distinct(),
        unabridged=spelled(table["name"]),
        short=spelled(table["name"].str.extract(BEFORE_AN_ASIDE)),
    )
    both = pl.concat(table.with_columns(typed=column).drop("short") for column in ("unabridged", "short"))
    return both.drop_nulls("typed").unique(["row", "typed"], keep="first", maintain_order=True).sort("row")


def places(cells: pl.DataFrame) -> pl.DataFrame:
    """Each row's `door`, `city`, `state` and `zip`, from those of street, city, state and zip that it has.

    A street or city cell may end with the rest of the address, as in "Casper, WY 82601".
    """
    text = cells.select(
        (pl.col(name) if name in cells else pl.repeat(None, pl.len(), dtype=pl.String).alias(name))
        .str.to_uppercase()
        .str.strip_chars()
        for name in PLACE
    )
    line = pl.coalesce("city", only(pl.col("street").str.contains(","), pl.col("street"))).str.extract_groups(LAST_LINE)
    rest = only(_state_code(line.struct[1]).is_not_null(), line).struct
    found = text.select(
        door=door(plain(pl.col("street"))),
        city=pl.coalesce(rest[0], "city"),
        state=pl.coalesce(_state_code(pl.col("state")), rest[1]),
        zip=pl.coalesce(restored("ZIP", pl.col("zip")).str.extract("^([0-9]{5})"), rest[2]).replace("00000", None),
    )
    prefixes = bundled("zip_prefix").unique("prefix", keep="none")
    by_zip = pl.col("zip").str.head(3).replace_strict(prefixes["prefix"], prefixes["state"], default=None)
    return found.with_columns(pl.coalesce("state", by_zip), city=spelled(found["city"]))


def _state_code(text: pl.Expr) -> pl.Expr:
    states = bundled("usps_state").select("code", plain(pl.col("name"))).rows()
    codes = {spelling.replace(" ", ""): code for code, name in states for spelling in (code, name)}
    return plain(text).str.replace_all(" ", "").replace_strict(codes, default=None, return_dtype=pl.String)


def is_government(name: pl.Expr) -> pl.Expr:
    """For a name as `spelled` gives it."""
    return name.str.contains(f"{any_word('government')}|^(?:CITY|TOWN|VILLAGE|COUNTY|STATE|BOROUGH) | (?:COUNTY|CITY)$")
