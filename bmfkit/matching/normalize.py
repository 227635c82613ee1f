"""Standardizing names and addresses, so that what a person typed and what the IRS listed are spelled the same way."""

from collections import defaultdict
from functools import cache
from string import ascii_uppercase

import polars as pl

from bmfkit.lookups import bundled, state_spellings
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.text import EDGE, any_of, blank_as_null, only, swap

#: A word's weight is minus the log of the share of names that contain it. This is for words too rare for word_weight.
RARE_WORD_WEIGHT = 10.0
#: For words that people often leave out, such as NATIONAL.
MINOR_WORD_WEIGHT = 1.5

MAX_NAME_LENGTH = 300
MAX_NAMES_PER_CELL = 3
ADDRESS_PARTS = ("street", "city", "state", "zip")

#: Two to six single letters in a row, as in Y M C A.
SPACED_INITIALS = f"{EDGE}([A-Z]) ([A-Z]){EDGE}" + f"(?: ([A-Z]){EDGE})?" * 4
PLURALS = {f"{letter}S ": f"{letter} " for letter in ascii_uppercase.replace("S", "")} | {"IES ": "Y ", "CHES ": "CH "}
#: HUD project numbers, such as 083-EE097-NP-WAH and ME36-H017-342, and any other code with eight or more digits. No
#: chapter's number is that long.
PROJECT_NUMBER = (
    rf"(?:{EDGE}(?:HUD|FHA|PROJECT|PROJ|NO|NUMBER|GRANTEE|SEC(?:TION)? (?:8|202|811))[ .#]+)*{EDGE}"
    r"(?:[0-9]{3}(?:[- ]*[A-Z]{2}[- ]*[0-9]{3}|[- ]*[0-9]{5}|-[0-9]{3}-)|[A-Z]{2}[0-9]{2}-?[A-Z][0-9]{3}"
    r"|[A-Z]{0,3}(?:[0-9][-A-Z]{0,3}){8})\S*"
)
AND = f"(?:{EDGE}AND|&) "
SUPPORTER = f"(?:FOUNDATION|AUXILIARY|ENDOWMENT|FRIEND)S?{EDGE}"
#: The end of "A and subsidiaries", "A and its supporting foundation" or "A and Foundation", each of which means A.
AND_AFFILIATES = (
    rf"{AND}(?:(?:ITS )?(?:SUBSID|AFFI?L|RELATED |CONTROLLED |SUBS?{EDGE}).*"
    rf"|ITS (?:\S+ ){{0,2}}{SUPPORTER}.*|(?:THE )?(?:FOUNDATION|AUXILIARY|ENDOWMENT)\W*(?:INC\W*)?$)"
)
LLC = rf"{EDGE}(?:L[. ]*L[. ]*C|LIMITED LIABILITY){EDGE}"
ALSO_KNOWN_AS = (
    rf"{EDGE}(?:T/A|[DFA][/. ]{{0,2}}[BK][/. ]{{0,2}}A|DOING BUSINESS AS|FORMERLY(?: KNOWN AS)?|ALSO KNOWN AS){EDGE}"
)
#: An aside is whatever follows a parenthesis, a dash, a slash or a legal suffix, as in "A Inc. - Casper office".
BEFORE_AN_ASIDE = (
    rf"^(.+?)(?: *\(| +[-\u2013\u2014] |/|,? (?:INC|INCORPORATED|CORP|CORPORATION|LLC|LTD|C/O|ATTN){EDGE})"
)
TRAILING_COUNTRY = r"[, ]+(?:U\.?S\.?A?\.?|UNITED STATES(?: OF AMERICA)?)$"


def normalize_text(text: pl.Expr) -> pl.Expr:
    """Convert text to upper case, remove accents and apostrophes, and replace other punctuation with a space."""
    without_accents = text.str.normalize("NFKD").str.replace_all(r"['`\u2018\u2019\u02bb\u02bc\p{M}]", "")
    may_have_accents = text.str.contains("[^ -&(-_a-~]")  # most text is plain ASCII, and can skip the slow step
    upper = pl.when(may_have_accents).then(without_accents).otherwise(text).str.to_uppercase()
    return upper.str.replace_all(r"[^\p{L}\p{N}]{2,}|[^\p{L}\p{N} ]", " ").str.strip_chars(" ")


def normalize_names(names: pl.Series) -> pl.Series:
    """Return the significant words of each name, separated by single spaces. A name with no letter or digit is null.

    Y.M.C.A. becomes YMCA, POST #012 becomes POST 12, II becomes 2, and ASSN becomes ASSOCIATION. Plurals become
    singular. Fillers such as THE and INC are removed, unless the name has no other words.
    """
    name = pl.col("name")
    has_initials = name.str.contains(f"{EDGE}[A-Z] [A-Z]{EDGE}")
    joined_initials = name.str.replace_all(SPACED_INITIALS, "$1$2$3$4$5$6")
    bare_numbers = (
        name.str.replace_all(f"([0-9])(?:ST|ND|RD|TH){EDGE}", "$1")
        .str.replace_all("([A-Z])([0-9])", "$1 $2")
        .str.replace_all("([0-9])([A-Z])", "$1 $2")
        .str.replace_all(f"{EDGE}0+([0-9])", "$1")
    )
    # Doubling the spaces gives each word its own space on both sides, so that one pass can replace adjacent words.
    padded = " " + name.str.replace_all(" ", "  ", literal=True) + " "
    replaced = swap(swap(padded, _word_replacements()), PLURALS)
    significant_words = replaced.str.replace_all("  ", " ", literal=True).str.strip_chars(" ")
    return (
        pl.LazyFrame({"name": names.cast(pl.String)})
        .select(normalize_text(name))
        .select(name=pl.when(has_initials).then(joined_initials).otherwise(name))
        .select(name=pl.when(name.str.contains("[0-9]")).then(bare_numbers).otherwise(name))
        .select(pl.coalesce(blank_as_null(significant_words), blank_as_null(name)).alias(names.name))
        .collect()
        .to_series()
    )


@cache
def _word_replacements() -> dict[str, str]:
    """Map each state, number word, abbreviation and filler to its standard form, padded as in `normalize_names`."""
    standard = {}
    for code, name in bundled("usps_state").select("code", normalize_text(pl.col("name"))).rows():
        standard[name] = name.replace(" ", "")
        if code not in words_of_kind("no_state"):  # codes such as IN and OR are more often ordinary words
            standard[code] = standard[name]
    standard |= dict(bundled("number_word").rows())
    abbreviations = dict(bundled("search_synonym").rows())
    for abbreviation, word in abbreviations.items():
        if len(abbreviation) > 2 and not word.isdigit():
            standard[f"{abbreviation}S"] = word
    standard |= abbreviations
    padded = {f" {old.replace(' ', '  ')} ": f" {new.replace(' ', '  ')} " for old, new in standard.items()}
    return padded | {f" {word} ": "" for word in words_of_kind("filler")}


def parse_names(names: pl.Series) -> pl.DataFrame:
    """Return the normalized variants of each typed name, one per row. A blank name, or one such as N/A, has none.

    "A DBA B" is two names. A name with a note or an aside also has a variant without it. The columns are:

    - `row`: the position in `names`.
    - `typed`: the variant.
    - `unabridged`: the name with its aside, which may be what distinguishes a chapter from its parent.
    - `is_alias`: whether the name followed a DBA or a similar marker.
    - `typed_llc`: whether the row says LLC, which normalizing removes.
    - `adds_supporter`: whether the name may list two organizations, as "A and Friends of A" does.
    """
    name = pl.col("name")
    cleaned = name.str.head(MAX_NAME_LENGTH).str.to_uppercase()
    cleaned = cleaned.str.replace_all(f"{PROJECT_NUMBER}|{AND_AFFILIATES}", " ")
    aliases = cleaned.str.replace_all(ALSO_KNOWN_AS, "\0").str.split("\0").list.head(MAX_NAMES_PER_CELL)
    table = pl.DataFrame({"name": names}).with_row_index("row").with_columns(aliases).explode("name")
    table = table.with_columns(is_alias=~pl.col("row").is_first_distinct(), typed_llc=name.str.contains(LLC))
    table = pl.concat([table, table.with_columns(_remove_notes(name))]).unique(maintain_order=True)
    table = table.with_columns(
        unabridged=normalize_names(table["name"]),
        short=normalize_names(table["name"].str.extract(BEFORE_AN_ASIDE)),
    )
    table = table.with_columns(adds_supporter=_adds_supporter(name, pl.col("unabridged"))).drop("name")
    variants = pl.concat([table.with_columns(typed="unabridged"), table.with_columns(typed="short")]).drop("short")
    variants = variants.filter(pl.col("typed").is_not_null(), ~pl.col("unabridged").is_in(words_of_kind("blank")))
    return variants.unique(["row", "typed"], keep="first", maintain_order=True).sort("row")


def _remove_notes(name: pl.Expr) -> pl.Expr:
    """Remove parentheses whose digits are only a note, such as (3ie), (FY25) or (2024 grant).

    Parentheses stay if they may tell an organization from its siblings, as (Post 1999), (2nd) and (501c4) do.
    """
    not_a_year = "(?:[0-9]{1,3}|(?:[03-9][0-9]|1[0-8]|2[1-9])[0-9]{2}|[0-9]{5,})"
    serial_number = f"(?:[^()]* )?(?:{not_a_year}(?:ST|ND|RD|TH|[A-Z])?)(?: [^()]*)?"
    sibling_word = "|".join(word_pattern(kind) for kind in ("unit", "relative", "advocacy"))
    sibling_mark = rf"[^()]*(?:#|{EDGE}NO[. ]*[0-9]|C-?[4-9]|{sibling_word})[^()]*"
    return name.str.replace_all(rf"(\((?:{serial_number}|{sibling_mark})\))|\([^()]*[0-9][^()]*\)", "$1 ")


def _adds_supporter(name: pl.Expr, normalized: pl.Expr) -> pl.Expr:
    """Test for "A and Friends", or for "A and the A Foundation", where the repeated words show a second name."""
    words = normalized.str.split(" ")
    repeats_a_word = words.list.n_unique() < words.list.len()
    ends_in_relative = name.str.contains(f"{AND}.*(?:{SUPPORTER}|{word_pattern('relative')})")
    return name.str.contains(f"{AND}(?:THE )?FRIENDS") | (ends_in_relative & repeats_a_word)


def parse_addresses(cells: pl.DataFrame) -> pl.DataFrame:
    """Return each row's `street_key`, `city`, `state` and `zip`, from whichever of ADDRESS_PARTS `cells` has.

    A street or city cell may end with the rest of the address, as in "Casper, WY 82601". A missing state is inferred
    from the ZIP code. A state that is still not recognized stays as it was typed.
    """
    blank = pl.repeat(None, pl.len(), dtype=pl.String)
    parts = cells.select(pl.col(part) if part in cells else blank.alias(part) for part in ADDRESS_PARTS)
    parts = parts.select(pl.all().str.to_uppercase().str.strip_chars()).with_columns(ending=_address_ending())

    ending = pl.col("ending").struct
    ending_city = only(~ending["city"].str.contains("^[0-9]|^P.?O.? BOX"), ending["city"])
    typed_state = normalize_text(pl.col("state")).str.replace(" [0-9]{5}(?: [0-9]{4})?$", "")  # as in "WY 82601"
    is_meant_as_state = typed_state.str.contains(r"^\p{L}{2}") & ~typed_state.is_in(words_of_kind("blank"))
    typed_zip = pl.col("zip").str.replace("^([6-9][0-9]{6})$", "00$1")  # an island's ZIP+4 that lost its two zeros
    zip5 = restored("ZIP", typed_zip).str.extract("^([0-9]{5})")
    parsed = parts.select(
        street_key=make_street_key(normalize_text(pl.col("street"))),
        city=pl.coalesce(ending_city, "city"),
        state=pl.coalesce(_to_state_code(typed_state), _to_state_code(ending["state"])),
        zip=pl.coalesce(zip5, ending["zip"]).replace("00000", None),
        typed_state=only(is_meant_as_state, typed_state),
    )

    prefixes = bundled("zip_prefix").unique("prefix", keep="none")  # only the prefixes that lie in a single state
    state_of_zip = pl.col("zip").str.head(3).replace_strict(prefixes["prefix"], prefixes["state"], default=None)
    state = pl.coalesce("state", state_of_zip, pl.col("typed_state").str.head(30))
    return parsed.with_columns(state, city=normalize_names(parsed["city"])).drop("typed_state")


def _address_ending() -> pl.Expr:
    """Extract the `city`, `state` and `zip` that end the city cell, or else the street cell of a partial address."""
    is_partial = pl.col("state").is_null() | pl.col("zip").is_null()
    line = pl.coalesce("city", only(is_partial, pl.col("street"))).str.replace(TRAILING_COUNTRY, "")
    # Without a comma or a ZIP code, the last word is usually not a state: FORT WASHINGTON, or 12 ELM CT.
    may_have_state = line.str.contains(",|[0-9]{5}(?:-[0-9]{4})?$") | pl.col("city").str.contains(" [A-Z]{2}$")
    state = rf"(?<state>{any_of(_state_codes())})\.?"
    zip_code = "(?<zip>[0-9]{5})(?:-[0-9]{4})?"
    return only(may_have_state, line).str.extract_groups(rf"(?:^|, *)(?<city>[^,]+?),? +{state}(?:,? +{zip_code})?$")


def make_street_key(street: pl.Expr) -> pl.Expr:
    """Reduce a street address to what its spellings share: the number and the start of the street name, or the box."""
    box = "BOX " + street.str.extract(rf"{EDGE}(?:PO)?BOX ?([0-9]+)")
    house = street.str.extract_groups(r"^([0-9]+) (?:(?:[NSEW]|[NS][EW]|NORTH|SOUTH|EAST|WEST) )*([0-9]+|[A-Z]{1,4})")
    return pl.coalesce(house.struct[0] + " " + house.struct[1], box)


@cache
def _state_codes() -> dict[str, str]:
    """Map each spelling of a state to its code, including unambiguous prefixes of its name, such as COLO."""
    codes_by_prefix = defaultdict(list)
    for name, code in bundled("usps_state").select(normalize_text(pl.col("name")), "code").rows():
        for prefix in {name[:3], name[:4], name[:5]}:
            codes_by_prefix[prefix].append(code)
    prefixes = {prefix: codes[0] for prefix, codes in codes_by_prefix.items() if len(codes) == 1 and " " not in prefix}
    return prefixes | state_spellings()


def _to_state_code(text: pl.Expr) -> pl.Expr:
    codes = {spelling.replace(" ", ""): code for spelling, code in _state_codes().items()}
    return text.str.replace_all(" ", "").replace_strict(codes, default=None, return_dtype=pl.String)


@cache
def state_names() -> dict[str, str]:
    """Map each state's code to its normalized name."""
    states = bundled("usps_state")
    return dict(zip(states["code"], normalize_names(states["name"]), strict=True))


@cache
def words_of_kind(kind: str) -> list[str]:
    """Return the words of one kind in the lookup table match_word."""
    return bundled("match_word").filter(kind=kind)["word"].to_list()


def has_word(name: pl.Expr, kind: str) -> pl.Expr:
    """Test whether a normalized name contains a word of one kind in match_word."""
    return name.str.contains(word_pattern(kind))


def word_pattern(kind: str) -> str:
    """Return a regular expression for any whole word of one kind in match_word."""
    return f"{EDGE}{any_of(words_of_kind(kind))}{EDGE}"


def weigh_word(word: pl.Expr) -> pl.Expr:
    """Return how distinctive a word is, from about 2 for FOUNDATION to 10 for a rare word.

    The weights come from a bundled table and not from the data, so that scores are comparable between vintages.
    """
    table = bundled("word_weight").cast({"weight": pl.Float64})
    is_minor = pl.col("word").is_in([*words_of_kind("minor"), *words_of_kind("unit")])
    weights = table.select(pl.when(is_minor).then(MINOR_WORD_WEIGHT).otherwise("weight")).to_series()
    return word.replace_strict(table["word"], weights, default=RARE_WORD_WEIGHT)


def is_government(name: pl.Expr) -> pl.Expr:
    """Test whether a normalized name looks like the name of a government body."""
    kind_first = "^(?:CITY|TOWN|VILLAGE|COUNTY|STATE|BOROUGH) "
    kind_last = f"^(?:[A-Z]+ ){{1,2}}(?:COUNTY|CITY|BOROUGH)(?: {any_of(state_names().values())})?(?: GOVERNMENT)?$"
    return name.str.contains(f"{word_pattern('government')}|{kind_first}|{kind_last}")
