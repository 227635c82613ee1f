"""Decides which filed cities are shortened, and what each stands for. make_places.py calls it."""

import re
from collections import defaultdict
from pathlib import Path

import polars as pl

WIDTH = 13  # USPS shortens a longer name, often by dropping letters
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
FEWEST_FILINGS = 3  # a name that is filed less often may be a typo
DROPPED = {"OF", "THE", "DE", "DEL", "ON"}


def filed_cities(path: Path) -> pl.DataFrame:
    if ".txt" in path.suffixes:
        fields = pl.read_csv(path, separator="\x1f", has_header=False, quote_char=None, encoding="utf8-lossy")
        parts = fields.to_series().str.split("|").list
        table = pl.DataFrame({"CITY": parts.get(2, null_on_oob=True), "STATE": parts.get(3, null_on_oob=True)})
    else:
        table = pl.read_csv(path, infer_schema=False, encoding="utf8-lossy")
    zip_code = pl.col(next(name for name in ("ZIP", "ZIP5", "STATE") if name in table.columns))
    table = table.select(state="STATE", city=pl.col("CITY").str.to_uppercase(), zip=zip_code.str.extract("^([0-9]{5})"))
    return table.filter(pl.col("city").str.contains("^[A-Z]+( [A-Z]+)*$"))


def expanded(name: str) -> str:
    """With the abbreviations that have one usual meaning written out."""
    words = [ANYWHERE.get(word, word) for word in name.split()]
    if len(words) > 1:
        words = [FIRST_WORDS.get(words[0], words[0]), *(BEFORE_A_WORD.get(w, w) for w in words[1:-1]), words[-1]]
    return " ".join(words)


def is_sayable(name: str) -> bool:
    return all(len(word) > 3 and not set(word).isdisjoint("AEIOU") for word in name.split())


def is_cut_from(short: str, word: str) -> bool:
    letters = iter(word)
    return ANYWHERE.get(short) == word or (short[0] == word[0] and all(letter in letters for letter in short))


def aligned(short: list[str], full: list[str]) -> list[tuple[str, str]] | None:
    """Each short word with what it stands for. None if a word of either name is left over: that is another name."""
    if not short or not full:
        return None if short or full else []
    word = short[0]
    steps = [1] if is_cut_from(word, full[0]) else []
    if len(word) > 1 and word == "".join(each[0] for each in full[: len(word)]):  # SLC, AFB
        steps.append(len(word))
    for step in steps:
        if (rest := aligned(short[1:], full[step:])) is not None:
            return [(word, " ".join(full[:step])), *rest]
    return aligned(short, full[1:]) if full[0] in DROPPED and len(full) > 1 else None


class Gazetteer:
    """Full names, by state and by ZIP."""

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
        pairs = {name: aligned(short.split(), name.split()) for name in self.by_initial[state, short[0]]}
        return {name: words for name, words in pairs.items() if words and len(name) > len(short)}

    def full_name(self, state: str, short: str, zips: list[str]) -> str | None:
        """The one name in the state that a spelling is cut from."""
        if self.has(state, expanded(short)):
            return expanded(short)
        fits = {name: words for name, words in self.fits(state, short).items() if len(name) > WIDTH}
        names = {name for code in zips for name in self.by_zip[state, code] if name in fits and len(short) > 2}
        if not names and len(short) >= WIDTH - 4:
            # Without a ZIP to go by, a real word is not taken for a longer one: WEST MILTON is not WEST MIDDLETON.
            names = {name for name, words in fits.items() if all(a == b or a not in self.words for a, b in words)}
        return names.pop() if len(names) == 1 else None


def city_names(filed: pl.DataFrame, postal: pl.DataFrame) -> pl.DataFrame:
    """A row for each shortened spelling, keyed by it and its state."""
    places = Gazetteer(postal)
    often = filed.filter(pl.len().over("state", "city") >= FEWEST_FILINGS, pl.col("city").str.len_chars() > WIDTH)
    towns = Gazetteer(often.unique())
    towns.words |= places.words
    filed = pl.concat([filed, postal.select(filed.columns)]).filter(pl.col("state").is_in(postal["state"].implode()))
    spellings = filed.group_by("state", "city").agg(pl.col("zip").drop_nulls().unique()).rows()
    found = {(state, short): places.full_name(state, short, zips) for state, short, zips in spellings}

    # A town without a post office, like FARMINGTON HILLS, is known where others file it in full.
    for state, short, zips in spellings:
        if found[state, short] is None and len(short) <= WIDTH and not places.fits(state, short):
            name = towns.full_name(state, short, zips)
            found[state, short] = None if name == f"{short}S" else name  # POLAND SPRINGS is the misspelling

    # Any other is written out from words that stood for one thing elsewhere, like COTTONWD.
    meanings = defaultdict(set)
    for (_, short), name in found.items():
        for cut, word in aligned(short.split(), (name or "").split()) or []:
            if len(cut) > 3 and cut not in places.words:
                meanings[cut].add(word)
    learned = {cut: words.pop() for cut, words in meanings.items() if len(words) == 1}
    mountains = [(state, expanded(short)) for state, short in found if "MTN" in short.split()]
    saints = set(postal["city"].str.extract("(?:SAINT|ST) ([A-Z]+)"))
    for state, short in [key for key, name in found.items() if name is None and expanded(key[1]) != key[1]]:
        name = " ".join(learned.get(word, word) for word in expanded(short).split())
        is_whole = towns.words.issuperset(name.split()) or (len(short) < WIDTH and is_sayable(name))
        # S FRANCISCO and MT LAKE PARK fit other names, and ST can be a street.
        others = {*places.fits(state, short), *(full for at, full in mountains if at == state)}
        is_open = any(full != name and aligned(short.split(), full.split()) for full in others)
        if is_whole and not is_open and saints.issuperset(re.findall("SAINT ([A-Z]+)", name)):
            found[state, short] = name

    # These are filed both ways, so they are listed whether or not a file has shown them.
    letters = {word: short for short, word in FIRST_WORDS.items()}
    for (state, _), names in places.by_initial.items():
        for first, _, rest in (name.partition(" ") for name in names):
            if rest and first in letters:
                found[state, f"{letters[first]} {rest}"] = f"{first} {rest}"
    rows = [(f"{short}, {state}", name) for (state, short), name in found.items() if name not in (None, short)]
    table = pl.DataFrame(rows, ["spelling", "city"], orient="row")
    # Writing out twice must change nothing, since months built either way go through the same table.
    return table.filter(~(pl.col("city") + pl.col("spelling").str.tail(4)).is_in(table["spelling"].implode()))
