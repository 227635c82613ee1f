"""Find the shortened city names in IRS files, and the full name that each stands for. make_places.py uses this."""

import re
from collections import defaultdict
from pathlib import Path

import polars as pl

#: USPS shortens any longer name, often by dropping letters.
WIDTH = 13
FIRST_WORDS = {"N": "NORTH", "S": "SOUTH", "E": "EAST", "W": "WEST", "ST": "SAINT", "FT": "FORT", "MT": "MOUNT"}
BEFORE_A_WORD = {"ST": "SAINT", "FT": "FORT", "MT": "MOUNT"}
ANYWHERE = {
    "BCH": "BEACH",
    "CTR": "CENTER",
    "CTY": "CITY",
    "FLS": "FALLS",
    "GDNS": "GARDENS",
    "HGTS": "HEIGHTS",
    "HLS": "HILLS",
    "HTS": "HEIGHTS",
    "JCT": "JUNCTION",
    "LK": "LAKE",
    "MTN": "MOUNTAIN",
    "PK": "PARK",
    "SPGS": "SPRINGS",
    "TWP": "TOWNSHIP",
    "VLG": "VILLAGE",
    "VLY": "VALLEY",
    "XING": "CROSSING",
}
#: A name that is filed less often than this may be a typo.
MINIMUM_FILINGS = 3
#: A shortened name may omit these words.
OPTIONAL_WORDS = {"OF", "THE", "DE", "DEL", "ON"}

#: The full name for each (state, spelling), or None where it is unknown.
FullNames = dict[tuple[str, str], str | None]


def filed_cities(path: Path) -> pl.DataFrame:
    """Read the state, city and ZIP of each row of a BMF file, or of Publication 78, which has no ZIPs."""
    if ".txt" in path.suffixes:
        fields = pl.read_csv(path, separator="\x1f", has_header=False, quote_char=None, encoding="utf8-lossy")
        parts = fields.to_series().str.split("|").list
        table = pl.DataFrame({"CITY": parts.get(2, null_on_oob=True), "STATE": parts.get(3, null_on_oob=True)})
    else:
        table = pl.read_csv(path, infer_schema=False, encoding="utf8-lossy")
    zip_code = pl.coalesce(pl.selectors.matches("^ZIP5?$"), pl.lit(None, pl.String))
    table = table.select(state="STATE", city=pl.col("CITY").str.to_uppercase(), zip=zip_code.str.extract("^([0-9]{5})"))
    return table.filter(pl.col("city").str.contains("^[A-Z]+( [A-Z]+)*$"))


def expanded(name: str) -> str:
    """Write out the abbreviations that have only one usual meaning."""
    words = [ANYWHERE.get(word, word) for word in name.split()]
    if len(words) > 1:
        words[0] = FIRST_WORDS.get(words[0], words[0])
        words[1:-1] = [BEFORE_A_WORD.get(word, word) for word in words[1:-1]]
    return " ".join(words)


def is_pronounceable(name: str) -> bool:
    return all(len(word) > 3 and not set(word).isdisjoint("AEIOU") for word in name.split())


def is_abbreviation(short: str, word: str) -> bool:
    """Check whether `short` is a standard abbreviation of `word`, or is `word` with some later letters dropped."""
    if ANYWHERE.get(short) == word:
        return True
    remaining = iter(word)  # Each test consumes the iterator, so the letters must appear in order.
    return short[0] == word[0] and all(letter in remaining for letter in short)


def aligned(short: list[str], full: list[str]) -> list[tuple[str, str]] | None:
    """Pair each short word with what it stands for. Return None if a word of either name is left over."""
    if not short and not full:
        return []
    if not short or not full:
        return None
    word = short[0]
    lengths = []  # How many words of the full name this word could stand for.
    if is_abbreviation(word, full[0]):
        lengths.append(1)
    initials = "".join(each[0] for each in full[: len(word)])
    if len(word) > 1 and word == initials:  # Such as SLC or AFB.
        lengths.append(len(word))
    for length in lengths:
        rest = aligned(short[1:], full[length:])
        if rest is not None:
            return [(word, " ".join(full[:length])), *rest]
    if full[0] in OPTIONAL_WORDS and len(full) > 1:
        return aligned(short, full[1:])
    return None


class Gazetteer:
    """Full city names, indexed by state and initial, and by state and ZIP."""

    def __init__(self, postal: pl.DataFrame) -> None:
        self.by_initial: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.by_zip: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.words = {*ANYWHERE.values()}
        for zip_code, state, city in postal.select("zip", "state", "city").rows():
            name = expanded(city)
            self.by_initial[state, name[0]].add(name)
            self.by_zip[state, zip_code].add(name)
            self.words.update(word for word in name.split() if len(word) > 2)

    def has(self, state: str, name: str) -> bool:
        return name in self.by_initial[state, name[0]]

    def fits(self, state: str, short: str) -> dict[str, list[tuple[str, str]]]:
        """Return each longer name in the state that a spelling could stand for, with their words paired."""
        pairs = {name: aligned(short.split(), name.split()) for name in self.by_initial[state, short[0]]}
        return {name: words for name, words in pairs.items() if words and len(name) > len(short)}

    def full_name(self, state: str, short: str, zips: list[str]) -> str | None:
        """Return the name in the state that a spelling stands for, if exactly one fits."""
        if self.has(state, expanded(short)):
            return expanded(short)
        fits = {name: words for name, words in self.fits(state, short).items() if len(name) > WIDTH}
        names = set()
        if len(short) > 2:
            names = {name for code in zips for name in self.by_zip[state, code] if name in fits}
        if not names and len(short) >= WIDTH - 4:
            # Without a matching ZIP, a real word is not read as a longer one: WEST MILTON is not WEST MIDDLETON.
            for name, pairs in fits.items():
                if all(word == full or word not in self.words for word, full in pairs):
                    names.add(name)
        return names.pop() if len(names) == 1 else None


def city_names(filed: pl.DataFrame, postal: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each shortened `spelling`, such as "FT WORTH, TX", with its full `city`."""
    post_offices = Gazetteer(postal)
    is_long = pl.col("city").str.len_chars() > WIDTH
    towns = Gazetteer(filed.filter(pl.len().over("state", "city") >= MINIMUM_FILINGS, is_long).unique())
    towns.words |= post_offices.words
    filed = pl.concat([filed, postal.select(filed.columns)]).filter(pl.col("state").is_in(postal["state"].implode()))

    found: FullNames = {}
    for state, short, zips in filed.group_by("state", "city").agg(pl.col("zip").drop_nulls().unique()).rows():
        name = post_offices.full_name(state, short, zips)
        if name is None and len(short) <= WIDTH and not post_offices.fits(state, short):
            # A town with no post office, such as FARMINGTON HILLS, is known from those who file its name in full.
            name = towns.full_name(state, short, zips)
            if name == f"{short}S":  # The longer name is the misspelling, as with POLAND SPRINGS.
                name = None
        found[state, short] = name
    saints = set(postal["city"].str.extract("(?:SAINT|ST) ([A-Z]+)"))
    found |= expanded_word_by_word(found, post_offices, towns, saints)
    found |= first_word_abbreviations(post_offices)

    rows = [(f"{short}, {state}", name) for (state, short), name in found.items() if name not in (None, short)]
    table = pl.DataFrame(rows, ["spelling", "city"], orient="row")
    # Old months are expanded again when they are read, so a full name must never be a shortened spelling too.
    city_and_state = pl.col("city") + pl.col("spelling").str.tail(len(", TX"))
    return table.filter(~city_and_state.is_in(table["spelling"].implode()))


def learned_abbreviations(found: FullNames, real_words: set[str]) -> dict[str, str]:
    """Return the shortened words, such as COTTONWD, that always stood for the same word in the names found so far."""
    meanings = defaultdict(set)
    for (_, short), name in found.items():
        if name is None:
            continue
        for word, full in aligned(short.split(), name.split()) or []:
            if len(word) > 3 and word not in real_words:
                meanings[word].add(full)
    return {word: full_words.pop() for word, full_words in meanings.items() if len(full_words) == 1}


def expanded_word_by_word(found: FullNames, post_offices: Gazetteer, towns: Gazetteer, saints: set[str]) -> FullNames:
    """Expand the spellings that match no known name, where the result is unambiguous."""
    learned = learned_abbreviations(found, post_offices.words)
    mountains = defaultdict(set)
    for state, short in found:
        if "MTN" in short.split():
            mountains[state].add(expanded(short))

    names: FullNames = {}
    for (state, short), known_name in found.items():
        if known_name is not None or expanded(short) == short:
            continue
        name = " ".join(learned.get(word, word) for word in expanded(short).split())
        is_complete = towns.words.issuperset(name.split()) or (len(short) < WIDTH and is_pronounceable(name))
        # S FRANCISCO and MT LAKE PARK also fit other names.
        others = {*post_offices.fits(state, short), *mountains[state]} - {name}
        is_ambiguous = any(aligned(short.split(), other.split()) for other in others)
        # ST can also mean a street.
        has_known_saints = saints.issuperset(re.findall("SAINT ([A-Z]+)", name))
        if is_complete and has_known_saints and not is_ambiguous:
            names[state, short] = name
    return names


def first_word_abbreviations(post_offices: Gazetteer) -> FullNames:
    """List spellings such as N LAS VEGAS. They are so common that they are included even if no file has them."""
    abbreviations = {word: short for short, word in FIRST_WORDS.items()}
    names: FullNames = {}
    for (state, _), cities in post_offices.by_initial.items():
        for city in cities:
            first, _, rest = city.partition(" ")
            if rest and first in abbreviations:
                names[state, f"{abbreviations[first]} {rest}"] = city
    return names
