"""What a person typed: the place, and the ways to read the name."""

from functools import cache
from string import ascii_uppercase

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.text import EDGE, any_of, blank_as_null, only, swap

# Names and places in one spelling, whether a person typed them or the IRS did.


#: The weight of a word that is too rare to be in word_weight. A weight is minus the log of the share of names with it.
RARE = 10.0
MINOR = 1.5  # of a word that people leave out, like NATIONAL
INITIALS = f"{EDGE}([A-Z]) ([A-Z]){EDGE}" + f"(?: ([A-Z]){EDGE})?" * 4
PLURALS = {f"{letter}S ": f"{letter} " for letter in ascii_uppercase.replace("S", "")} | {"IES ": "Y ", "CHES ": "CH "}


def plain(text: pl.Expr) -> pl.Expr:
    """Upper case, without accents or apostrophes, and with a space for any other mark."""
    bare = text.str.normalize("NFKD").str.replace_all(r"['`\u2018\u2019\u02bb\u02bc\p{M}]", "")
    bare = pl.when(text.str.contains("[^ -&(-_a-~]")).then(bare).otherwise(text)
    return bare.str.to_uppercase().str.replace_all(r"[^\p{L}\p{N}]{2,}|[^\p{L}\p{N} ]", " ").str.strip_chars(" ")


def spelled(names: pl.Series) -> pl.Series:
    """The telling words of each name, between single spaces. Null for one that has no letter or digit.

    Y.M.C.A. is YMCA, POST #012 is POST 12, II is 2, ASSN is ASSOCIATION, a plural is singular, and THE or INC is gone.
    """
    name = pl.col("name")
    closed = name.str.replace_all(INITIALS, "$1$2$3$4$5$6")
    numbered = (
        name.str.replace_all(f"([0-9])(?:ST|ND|RD|TH){EDGE}", "$1")
        .str.replace_all("([A-Z])([0-9])", "$1 $2")
        .str.replace_all("([0-9])([A-Z])", "$1 $2")
        .str.replace_all(f"{EDGE}0+([0-9])", "$1")
    )
    # With two spaces between words, each has its own on both sides, and one pass can replace neighbours.
    padded = " " + name.str.replace_all(" ", "  ", literal=True) + " "
    telling = swap(swap(padded, _synonyms()), PLURALS).str.replace_all("  ", " ", literal=True).str.strip_chars(" ")
    return (
        pl.LazyFrame({"name": names.cast(pl.String)})
        .select(plain(name))
        .select(name=pl.when(name.str.contains(f"{EDGE}[A-Z] [A-Z]{EDGE}")).then(closed).otherwise(name))
        .select(name=pl.when(name.str.contains("[0-9]")).then(numbered).otherwise(name))
        .select(pl.coalesce(blank_as_null(telling), blank_as_null(name)).alias(names.name))
        .collect()
        .to_series()
    )


@cache
def _synonyms() -> dict[str, str]:
    meanings = {}
    for code, name in bundled("usps_state").select("code", plain(pl.col("name"))).rows():
        meanings[name] = name.replace(" ", "")
        if code not in words_of_kind("no_state"):
            meanings[code] = meanings[name]
    meanings |= dict(bundled("number_word").rows())
    written_out = dict(bundled("search_synonym").rows())
    meanings |= {f"{short}S": word for short, word in written_out.items() if len(short) > 2 and not word.isdigit()}
    meanings |= written_out
    padded = {f" {old.replace(' ', '  ')} ": f" {new.replace(' ', '  ')} " for old, new in meanings.items()}
    return padded | {f" {word} ": "" for word in words_of_kind("filler")}


@cache
def words_of_kind(kind: str) -> list[str]:
    return bundled("match_word").filter(kind=kind)["word"].to_list()


@cache
def state_names() -> dict[str, str]:
    states = bundled("usps_state")
    return dict(zip(states["code"], spelled(states["name"]), strict=True))


def any_word(kind: str) -> str:
    """A pattern for a whole word of this kind in match_word."""
    return f"{EDGE}{any_of(words_of_kind(kind))}{EDGE}"


def weight(word: pl.Expr) -> pl.Expr:
    """How much a word tells: from 2 for FOUNDATION to 10. It is the same in every vintage, and so are the scores."""
    table = bundled("word_weight").cast({"weight": pl.Float64})
    weights = table.select(
        pl.when(pl.col("word").is_in([*words_of_kind("minor"), *words_of_kind("unit")])).then(MINOR).otherwise("weight")
    )
    return word.replace_strict(table["word"], weights.to_series(), default=RARE)


def street_key(street: pl.Expr) -> pl.Expr:
    """What two spellings of an address share: its box, or its number and the start of its street's name."""
    box = "BOX " + street.str.extract(rf"{EDGE}(?:PO)?BOX ?([0-9]+)")
    house = street.str.extract_groups(r"^([0-9]+) (?:(?:[NSEW]|[NS][EW]|NORTH|SOUTH|EAST|WEST) )*([0-9]+|[A-Z]{1,4})")
    return pl.coalesce(house.struct[0] + " " + house.struct[1], box)


PLACE = ("street", "city", "state", "zip")
LONGEST_NAME, MOST_NAMES = 300, 3
#: HUD's, like 083-EE097-NP-WAH and ME36-H017-342, and any other with eight digits or more, which no chapter has.
PROJECT_NUMBER = (
    rf"(?:{EDGE}(?:HUD|FHA|PROJECT|PROJ|NO|NUMBER|GRANTEE|SEC(?:TION)? (?:8|202|811))[ .#]+)*{EDGE}"
    r"(?:[0-9]{3}(?:[- ]*[A-Z]{2}[- ]*[0-9]{3}|[- ]*[0-9]{5}|-[0-9]{3}-)|[A-Z]{2}[0-9]{2}-?[A-Z][0-9]{3}"
    r"|[A-Z]{0,3}(?:[0-9][-A-Z]{0,3}){8})\S*"
)
AND_OTHERS = rf"(?:{EDGE}AND|&) (?:ITS )?(?:SUBSID|AFFI?L|RELATED |CONTROLLED |SUBS?{EDGE}).*"
ALSO_KNOWN_AS = (
    rf"{EDGE}(?:T/A|[DFA][/. ]{{0,2}}[BK][/. ]{{0,2}}A|DOING BUSINESS AS|FORMERLY(?: KNOWN AS)?|ALSO KNOWN AS){EDGE}"
)
BEFORE_AN_ASIDE = (
    rf"^(.+?)(?: *\(| +[-\u2013\u2014] |/|,? (?:INC|INCORPORATED|CORP|CORPORATION|LLC|LTD|C/O|ATTN){EDGE})"
)
COUNTRY = r"[, ]+(?:U\.?S\.?A?\.?|UNITED STATES(?: OF AMERICA)?)$"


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
    both = both.filter(pl.col("typed").is_not_null(), ~pl.col("unabridged").is_in(words_of_kind("blank")))
    return both.unique(["row", "typed"], keep="first", maintain_order=True).sort("row")


def places(cells: pl.DataFrame) -> pl.DataFrame:
    """Each row's `door`, `city`, `state` and `zip`, from those of street, city, state and zip that it has.

    A street or city cell may end with the rest of the address, as in "Casper, WY 82601". A state that is not understood
    stays as it was typed.
    """
    text = cells.select(
        (pl.col(name) if name in cells else pl.repeat(None, pl.len(), dtype=pl.String).alias(name))
        .str.to_uppercase()
        .str.strip_chars()
        for name in PLACE
    )
    state, zip_code = rf"(?<state>{any_of(_state_codes())})\.?", "(?<zip>[0-9]{5})(?:-[0-9]{4})?"
    ending = rf"(?:^|, *)(?<city>[^,]+?),? +{state}(?:,? +{zip_code})?$"
    line = pl.coalesce("city", only(pl.col("state").is_null() | pl.col("zip").is_null(), pl.col("street"))).str.replace(
        COUNTRY, ""
    )
    # Without a comma or a ZIP, a last word is no state: FORT WASHINGTON, or 12 ELM CT.
    line = only(line.str.contains(",|[0-9]{5}(?:-[0-9]{4})?$") | pl.col("city").str.contains(" [A-Z]{2}$"), line)
    rest = pl.col("rest").struct
    typed_state = plain(pl.col("state"))
    typed_zip = pl.col("zip").str.replace("^([6-9][0-9]{6})$", "00$1")  # the islands' ZIP+4, without its zeros
    found = text.with_columns(rest=line.str.extract_groups(ending)).select(
        door=street_key(plain(pl.col("street"))),
        city=pl.coalesce(only(~rest["city"].str.contains("^[0-9]|^P.?O.? BOX"), rest["city"]), "city"),
        state=pl.coalesce(_state_code(typed_state), _state_code(rest["state"])),
        zip=pl.coalesce(restored("ZIP", typed_zip).str.extract("^([0-9]{5})"), rest["zip"]).replace("00000", None),
        unknown=only(typed_state.str.contains(r"^\p{L}{2}") & ~typed_state.is_in(words_of_kind("blank")), typed_state),
    )
    prefixes = bundled("zip_prefix").unique("prefix", keep="none")
    by_zip = pl.col("zip").str.head(3).replace_strict(prefixes["prefix"], prefixes["state"], default=None)
    state_or_doubt = pl.coalesce("state", by_zip, pl.col("unknown").str.head(30))
    return found.with_columns(state_or_doubt, city=spelled(found["city"])).drop("unknown")


@cache
def _state_codes() -> dict[str, str]:
    """By code, by name, and by any start of a name that no other has, like COLO."""
    names = dict(bundled("usps_state").select(plain(pl.col("name")), "code").rows())
    starts = pl.DataFrame([(name[:size], code) for name, code in names.items() for size in (3, 4, 5)], orient="row")
    spellings = dict(
        starts.unique().unique(starts.columns[0], keep="none").filter(~pl.first().str.contains(" ")).rows()
    )
    return spellings | names | dict(bundled("state_alias").rows()) | {code: code for code in names.values()}


def _state_code(text: pl.Expr) -> pl.Expr:
    codes = {spelling.replace(" ", ""): code for spelling, code in _state_codes().items()}
    return text.str.replace_all(" ", "").replace_strict(codes, default=None, return_dtype=pl.String)


def is_government(name: pl.Expr) -> pl.Expr:
    """For a name as `spelled` gives it."""
    return name.str.contains(f"{any_word('government')}|^(?:CITY|TOWN|VILLAGE|COUNTY|STATE|BOROUGH) | (?:COUNTY|CITY)$")
