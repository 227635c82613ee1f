"""What the heading and the values of a column in a user's table say about its contents."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import polars as pl

from bmfkit.core.layout import EIN_CELL
from bmfkit.core.wording import clipped
from bmfkit.formats.cells import cell_as_text, column_as_text
from bmfkit.formats.header import BYTE_ORDER_MARK, Cells, normal_name
from bmfkit.lookups import FOLDER, bundled, state_spellings
from bmfkit.matching.name_check import NAME_COLUMNS, measure_similarity
from bmfkit.matching.normalize import words_of_kind
from bmfkit.query.records import normalize_eins, records_in_order
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace

#: A column is judged by this many of its filled cells, from the top.
SAMPLED_CELLS = 1000
SAMPLED_VALUES = 100  # the distinct values among those cells
NATIONAL_ROWS = 2_000_000

#: What each word of a heading indicates: a part of the address, one of NAME_MARKS, or nothing in particular.
MARK_OF_WORD: dict[str, str] = dict(bundled("list_heading").select("word", "role").drop_nulls().rows())
#: What a heading with each word is about: the recipient, the payer, some other thing, or a number.
SUBJECT_OF_WORD: dict[str, str] = dict(bundled("list_heading").select("word", "subject").drop_nulls().rows())
#: The most reliable comes first. A heading that says only "Name" may be a person's name.
NAME_MARKS = ("legal", "owner", "name")
NAME_WORDS = [word for word, mark in MARK_OF_WORD.items() if mark in NAME_MARKS]
CONNECTING_WORDS = ["OF", "NON", "FULL", "DISPLAY", "TO"]

# These patterns apply to a heading after `normal_name`. NM alone is New Mexico, and not short for NAME.
NAME_HEADING = f"^(?!NM$)(?:(?:{'|'.join(NAME_WORDS + CONNECTING_WORDS)})[^A-Z0-9]*)+$"
EIN_HEADING = re.compile(
    "(?:^|[^A-Z])(?:F?EINS?|TIN|TAX_?ID|TAX_IDENTIFICATION_NUMBER|EMPLOYER_ID(?:ENTIFICATION_NUMBER)?)(?:[^A-Z]|$)"
)

# These patterns apply to a value in upper case.
HYPHENATED_EIN = re.compile(r"(?:(?:US-)?EIN[-:# ]*[0-9]{2}-?|[0-9]{2}[-\u2010-\u2015])[0-9]{7}")
WORD = re.compile(r"^[^0-9]*[^\W\d_]|[^\W\d_]{2}")
YEAR = re.compile("(?:19|20)[0-9]{2}")
ZIP = re.compile(r"([0-9]{3,5})(?:[- ]?[0-9]{4}|-)?(?:\.0)?")
STREET = re.compile(
    r"\bP\.? ?O\.? BOX\b|^BOX [0-9]|^[0-9]+[-A-Z]?[0-9]* .*\b(?:ST|STREET|AVE?|AVENUE|RD|ROAD|DR|DRIVE|BLVD|BOULEVARD"
    r"|LN|LANE|WAY|HWY|HIGHWAY|PKWY|PARKWAY|CT|COURT|PL|PLACE|PLAZA|CIR|CIRCLE|SQ|SQUARE|BROADWAY|MAIN|SUITE|STE)\b"
)
CITY_AND_STATE = re.compile(r"[^0-9,]+, *([A-Z. ]+?)(?:,? +[0-9]{5}(?:-[0-9]{4})?)?")
#: The nouns that say what kind of body an organization is. Topics such as YOUTH are common in other text too.
ORGANIZATION_NOUN = re.compile(
    r"\b(?:INC|INCORPORATED|LLC|LTD|CORP|CORPORATION|COMPANY|FOUNDATION|FDN|ASSOCIATION|ASSN|SOCIETY|COUNCIL|CLUB"
    r"|CENTER|CTR|CHURCH|MINISTRY|MINISTRIES|INSTITUTE|UNIVERSITY|COLLEGE|SCHOOL|ACADEMY|HOSPITAL|CLINIC|MUSEUM"
    r"|LIBRARY|THEATER|THEATRE|ORCHESTRA|ALLIANCE|COALITION|LEAGUE|FEDERATION|NETWORK|TRUST|AUTHORITY|CHARITIES"
    r"|FRIENDS OF|UNITED WAY|FOOD BANK|PANTRY|RESCUE|YMCA|YWCA)\b"
)


@dataclass(frozen=True)
class Heading:
    words: frozenset[str]
    marks: frozenset[str]  # from MARK_OF_WORD
    plain_role: str | None  # the role, if the heading has no word that could qualify it, such as CONTACT or EMAIL
    subject: str | None  # from SUBJECT_OF_WORD
    says_ein: bool

    def mentions(self, role: str) -> bool:
        """Test for the word of a role, even if it is run together with another word, as in ADSTATE."""
        if role == "name" and self.marks.intersection(NAME_MARKS):
            return True
        return role in self.marks or any(role.upper() in word for word in self.words)


@lru_cache(maxsize=1024)
def read_heading(heading: str) -> Heading:
    """Look up the words of a heading."""
    text = re.sub(r"['\u2019]s\b|\(required\)", "", re.sub(BYTE_ORDER_MARK, "", heading), flags=re.IGNORECASE)
    text = re.sub("([a-z])([A-Z])", r"\1 \2", text)  # splits camel case
    words = [] if state_code(text.strip().upper()) == "NM" else re.findall("[A-Z0-9]+", text.upper())
    marks = set()
    is_plain = "?" not in heading
    for word in words:
        if word in MARK_OF_WORD:
            marks.add(MARK_OF_WORD[word])
        elif re.fullmatch(NAME_HEADING, word):  # run together, as in ORGNAME
            marks.add("name")
        else:
            is_plain = False
    roles: list[str] = [role for role in ("city", "state", "zip", "street") if role in marks]
    if marks.intersection(NAME_MARKS):
        roles.append("name")

    stems = {word.rstrip("0123456789") for word in words}
    subjects = {SUBJECT_OF_WORD.get(stem) or SUBJECT_OF_WORD.get(stem.removesuffix("S")) for stem in stems}
    subject: str | None = next((each for each in ("other", "number", "recipient", "payer") if each in subjects), None)
    # A column headed Grantee/Project is about the grantee too, so the word PROJECT does not rule it out.
    parts = re.split("[/&+]| AND | OR ", text.upper())
    if subject == "other" and len(parts) > 1:
        names = [part for part in map(read_heading, parts) if part.plain_role == "name"]
        subject = names[0].subject if names else subject
    return Heading(
        words=frozenset(words),
        marks=frozenset(marks),
        plain_role=roles[0] if roles and is_plain else None,
        subject=subject,
        says_ein=any(EIN_HEADING.search(normal_name(spelling)) for spelling in (heading, text)),
    )


class Column:
    """A column of a user's table. Each fact about its values is computed on first use, from a sample."""

    def __init__(self, cells: pl.Series, workspace: Workspace) -> None:
        self.name = cells.name
        self.heading = read_heading(cells.name)
        self.cells = cells
        self._workspace = workspace

    def __str__(self) -> str:
        examples = column_as_text(self._filled).unique(maintain_order=True).head(2)
        shown = ", ".join(clipped(" ".join(example.split()), 40) for example in examples)
        return f"{self.name!r} ({shown or 'empty'})"

    @cached_property
    def _filled(self) -> pl.Series:
        return self.cells.drop_nulls().head(SAMPLED_CELLS)

    @cached_property
    def values(self) -> list[str]:
        """Some distinct values, as text in their own case, without placeholders such as N/A."""
        if self.cells.dtype.is_temporal() or self.cells.dtype.is_nested():
            return []
        distinct = column_as_text(self._filled).str.strip_chars().unique(maintain_order=True).head(SAMPLED_VALUES)
        return [value[:300] for value in distinct if value and value.upper() not in _placeholders()]

    @cached_property
    def top(self) -> list[str]:
        """The first cells in upper case, with "" for a blank, to compare with another column row by row."""
        return (
            column_as_text(self.cells.head(SAMPLED_CELLS)).str.strip_chars().str.to_uppercase().fill_null("").to_list()
        )

    def share(self, test: Callable[[str], object]) -> float:
        """Return the share of the values that pass a test, which receives them in upper case."""
        return share_true([test(value.upper()) for value in self.values])

    def pairs(self, other: "Column") -> list[tuple[str, str]]:
        """Return the cells of the first rows in which both columns are filled."""
        return [pair for pair in zip(self.top, other.top, strict=True) if all(pair)]

    def agreement(self, other: "Column") -> float:
        """Return the share of rows in which both columns say the same."""
        return share_true([mine == theirs for mine, theirs in self.pairs(other)])

    def is_fuller_than(self, other: "Column") -> bool:
        """Test whether this column has a value in more of the first rows than `other` has."""
        return self._count_values() > other._count_values()

    def _count_values(self) -> int:
        return sum(cell not in _placeholders() for cell in self.top)

    def spread(self, other: "Column") -> float:
        """Return how many different values of `other` stand beside each value of this column, on average."""
        pairs = set(self.pairs(other))
        return len(pairs) / max(1, len({mine for mine, _ in pairs}))

    # Names

    @cached_property
    def has_words(self) -> bool:
        """False for a column called Vendor that holds only vendor numbers. An empty column could hold anything."""
        if self._filled.is_empty():
            return True
        is_text = self.cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        return is_text and (not self.values or self.share(WORD.search) > 0)

    @cached_property
    def holds_people(self) -> bool:
        return self.share(_is_person) >= 0.5

    @cached_property
    def noun_share(self) -> float:
        """The share of values that have a noun such as FOUNDATION, and more than that word."""
        return self.share(is_organization)

    @cached_property
    def is_name_shaped(self) -> bool:
        """Whether the values are short phrases, and are not links, dates or places."""
        if not self.has_words or self.share(_is_phrase) < 0.6:
            return False
        return self.noun_share >= 0.4 or (self.share(STREET.search) < 0.5 and self.share(is_city) < 0.7)

    @cached_property
    def may_hold_names(self) -> bool:
        """Whether the column could hold the names of organizations, judging without the workspace."""
        if self.heading.plain_role:
            holds_legal_forms = self.share(ORGANIZATION_NOUN.fullmatch) >= 0.5  # such as Corporation and Trust
            return self.heading.plain_role == "name" and self.has_words and not holds_legal_forms
        if self.heading.subject in ("other", "number") or self.heading.says_ein or not self.is_name_shaped:
            return False
        if self.heading.subject == "recipient" or self.noun_share >= 0.2:
            return True
        if self.holds_people:
            return False
        if self.heading.mentions("name"):
            return True
        is_title = [" " in value and value.split()[-1][0].isupper() for value in self.values]
        return share_true(is_title) >= 0.5 and self._is_varied

    @cached_property
    def holds_names(self) -> bool:
        """Whether the values are, with little doubt, the names of organizations."""
        if self.noun_share >= 0.2 and (self.heading.mentions("name") or self.heading.subject == "recipient"):
            return True
        return (self.noun_share >= 0.4 and self._is_varied) or self.has_listed_names

    @property
    def _is_varied(self) -> bool:
        """False for a column of categories, which repeats a few values."""
        return len(self.values) >= 0.25 * min(len(self._filled), SAMPLED_VALUES)

    @cached_property
    def has_listed_names(self) -> bool:
        """Whether many values are exactly a name in the BMF. This scans one column, and needs no index."""
        # Almost any single word is some organization's name.
        names = {re.sub(r"^THE |[.,'\u2019]|,? INC\.?$", "", value.upper()) for value in self.values if " " in value}
        manifest = catalog.in_force(self._workspace, BMF)
        if not (names and manifest):
            return False
        spellings = {f"{start}{name}{end}": name for name in names for start in ("", "THE ") for end in ("", " INC")}
        listed = catalog.scan_processed(self._workspace, manifest).select("org_name_raw")
        found = listed.filter(pl.col("org_name_raw").is_in(list(spellings))).collect().to_series()
        return len({spellings[spelling] for spelling in found}) >= 0.3 * len(self.values)

    # EINs

    @cached_property
    def eins(self) -> pl.Series:
        return normalize_eins(self.cells)

    @cached_property
    def has_nine_digits(self) -> bool:
        """Whether most values are written like an EIN, apart from some notes such as "pending"."""
        needed = 0.7 * max(0.5, self.share(re.compile("[0-9]").search))
        return self.share(EIN_CELL.fullmatch) > needed or self.share(HYPHENATED_EIN.fullmatch) > needed

    @cached_property
    def holds_eins(self) -> bool:
        """Whether nine-digit values are written as only EINs are, or are listed far more often than by chance."""
        if self.share(HYPHENATED_EIN.fullmatch) > 0.5:
            return True
        eins = normalize_eins(self._filled).drop_nulls().unique()
        found: set[str] = set()
        for dataset in (BMF, PUB78, REVOCATIONS):
            manifest = catalog.in_force(self._workspace, dataset)
            if not manifest:
                continue
            listed = catalog.scan_processed(self._workspace, manifest).select("ein")
            found.update(listed.filter(pl.col("ein").is_in(eins.implode())).collect().to_series())
            # A workspace of a few states lists few of the EINs in a national list, and fewer numbers by chance.
            expected = 0.3 * len(eins) * min(1, manifest.rows / NATIONAL_ROWS)
            if len(found) >= max(expected, min(3, len(eins) / 2), 1):
                return True
        return False

    def share_named_by(self, names: "Column") -> float:
        """Return the share of this column's listed EINs that have their listed name beside them in `names`."""
        manifest = catalog.in_force(self._workspace, BMF)
        pairs = list(dict.fromkeys(self.pairs(names)))[:SAMPLED_VALUES]
        if not (pairs and manifest):
            return 0
        rows = pl.DataFrame(pairs, ["ein", "name"], orient="row")
        records = records_in_order(self._workspace, manifest, normalize_eins(rows["ein"]), NAME_COLUMNS, False)
        return share_true((measure_similarity(rows["name"], records).drop_nulls() >= 0.7).to_list())


def share_true(results: Sequence[object]) -> float:
    return sum(map(bool, results)) / max(1, len(results))


def is_data_row(cells: Cells) -> bool:
    """Test whether a row that stands where the header should be holds values, and so is not a header."""
    texts = [text.strip() for cell in cells if (text := cell_as_text(cell))]
    if any(EIN_CELL.fullmatch(text) for text in texts):
        return True
    values = 0
    headings = 0
    for text in texts:
        heading = read_heading(text)
        if heading.plain_role or (heading.says_ein and not is_organization(text.upper())):
            return False
        if _is_value(text) and not heading.words & {"NAME", "TYPE"}:
            values += 1
        elif _has_heading_word(text):
            headings += 1
    return values > headings


def is_first_of_list(cells: Sequence[str | None], columns: Sequence[Column]) -> bool:
    """Test whether the cells above some columns are more like the values of those columns than like headings."""
    filled = [(cell.strip(), column) for cell, column in zip(cells, columns, strict=True) if cell and cell.strip()]
    # A cell such as Nonprofit is a value if its column has it again, unless the whole header is repeated.
    unrepeated = [(text, column) for text, column in filled if text not in column.values] or filled
    for text, _ in unrepeated:
        heading = read_heading(text)
        if heading.plain_role or heading.says_ein or "NAME" in heading.words:
            return False
    if len(filled) == 1 and _may_be_one_word_name(*filled[0]):
        return True
    values = len(filled) - len(unrepeated)
    # A header would not leave a column of places unnamed.
    values += sum(not cell and column.share(is_city) >= 0.5 for cell, column in zip(cells, columns, strict=True))
    headings = 0
    for text, column in unrepeated:
        # A word above numbers is a heading, but a note such as "pending" often stands in for an EIN.
        is_above_numbers = WORD.search(text) and not column.has_words and not column.has_nine_digits
        if _is_like_values(text, column):
            values += 1
        elif is_above_numbers or _has_heading_word(text):
            headings += 1
    return values > headings


def _may_be_one_word_name(text: str, column: Column) -> bool:
    """Test for a name such as Oxfam above other names, where no other cell can show that its row is a header."""
    if " " in text or "_" in text or not WORD.search(text):
        return False
    singular = re.sub("IES$", "Y", text.upper()).removesuffix("S")
    if _has_heading_word(text) or _has_heading_word(singular):
        return False
    return column.cells.is_empty() or column.is_name_shaped


def _has_heading_word(text: str) -> bool:
    """Test for a word that is usual in headings, unless it is part of a city's name, as in Miles City."""
    heading = read_heading(text)
    is_city_name = len(heading.words) > 1 and is_city(text.upper())
    return bool(heading.subject or heading.marks - {"any"}) and not is_city_name


def _is_like_values(text: str, column: Column) -> bool:
    """Test whether a cell is a place above places of the same kind, or a name above names."""
    value = text.upper()
    if any(test(value) and column.share(test) >= 0.5 for test in (state_code, is_city, STREET.search)):
        return True
    # A name such as Helping Hands has nothing to mark it as a value. An extra row does less harm than a lost row.
    heading = read_heading(text)
    has_unknown_word = any(word not in MARK_OF_WORD and word not in SUBJECT_OF_WORD for word in heading.words)
    if " " not in text or not _is_phrase(value) or not has_unknown_word or heading.subject == "recipient":
        return False
    return column.cells.is_empty() or column.is_name_shaped


def _is_value(text: str) -> bool:
    """Test for a cell that is unlikely to be a heading. A year or a small number can be a heading, and so can ID."""
    is_number = re.fullmatch(r"\$?[0-9][-0-9,./: ]{2,}", text) and not YEAR.fullmatch(text)
    is_code = text.isupper() and text != "ID" and state_code(text) == text
    return bool(is_number or is_code or STREET.search(text.upper()) or is_organization(text.upper()))


def is_organization(value: str) -> bool:
    return " " in value and _is_phrase(value) and ORGANIZATION_NOUN.search(value) is not None


def _is_phrase(value: str) -> bool:
    has_word = re.search(r"[^\W\d_]{3}", value) is not None
    return has_word and value.count(" ") < 14 and not re.search(r"@|://|^WWW\.|^\S*[0-9_]\S*$|^\w+ [0-9, ]+$", value)


def _is_person(value: str) -> bool:
    words = re.findall(r"[^\W\d_]{2,}", value)
    return 0 < len(words) <= 3 and not _given_names().isdisjoint(words) and not ORGANIZATION_NOUN.search(value)


@cache
def _placeholders() -> frozenset[str]:
    return frozenset({"", "N/A", "-", *words_of_kind("blank")})


@cache
def _given_names() -> frozenset[str]:
    return frozenset(words_of_kind("given_name"))


# Places


class Place(NamedTuple):
    city: str
    state: str


def state_code(value: str) -> str | None:
    """Return the code of a state that is given by its code or its name."""
    return _state_spellings().get(value.replace(".", ""))


def is_city(value: str, state: str | None = None) -> bool:
    """Test for a city's name, alone or as in "Casper, WY". Given a state's code, test for a city of that state."""
    if with_state := CITY_AND_STATE.fullmatch(value):
        return state_code(with_state[1]) is not None
    return Place(value, state) in _cities() if state else value in _city_names()


def place_of_zip(value: str) -> Place | None:
    """Return the city and the state of a ZIP code, which may have lost its leading zeros."""
    digits = ZIP.fullmatch(value)
    return _places_by_zip().get(digits[1].zfill(5)) if digits else None


@cache
def _state_spellings() -> dict[str, str]:
    return state_spellings()


@cache
def _places_by_zip() -> dict[str, Place]:
    table = pl.read_csv(FOLDER / "places" / "zip.csv", columns=["zip", "city", "state"], infer_schema=False, glob=False)
    return {code: Place(city, state) for code, city, state in table.rows()}


@cache
def _cities() -> frozenset[Place]:
    return frozenset(_places_by_zip().values())


@cache
def _city_names() -> frozenset[str]:
    return frozenset(city for city, _ in _places_by_zip().values())
