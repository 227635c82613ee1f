"""Standardizing street lines by USPS Publication 28.

A line has these parts:

    100      NORTH            MAIN   STREET   WEST              SUITE 200
    number   predirectional   name   suffix   postdirectional   tail

Words are abbreviated according to their position, so the name itself is never abbreviated: 100 NORTH STREET becomes
100 NORTH ST. The tail is any unit or box, and the head is everything before the tail.

`standard_street` lists the steps. Until the head is split from the tail, the line ends with a space, so that a pattern
can expect a space after every word.
"""

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import EDGE, any_of, only, swap

# These two patterns apply to a line that is already standardized.
PO_BOX = "(?:^|[ -])PO BOX(?: |$)"
RURAL_ROUTE = "^(?:RR|HC)(?: [0-9]| BOX |$)|[ -](?:RR|HC) (?:[0-9]+ )?BOX |^(?:ROUTE [0-9]|STAR ROUTE(?: [A-Z])?)$"

# The steps insert these control characters as markers. `tidy` has removed any that were in the text.
TAIL = "\x1f"  # before each unit or box
OPEN = "\x02"  # before a word for `_respell` to replace
CLOSE = "\x03"  # after that word

#: The number of a road, unit or box, such as 12, 12B or A-12.
NUMBER = "[A-Z]{0,2}-?[0-9][^ ]*"
SMALL_NUMBER = "ONE|TWO|THREE|FOUR|FIVE"
HOUSE_NUMBER = f"[NSEW]?[0-9]+(?:-?[A-Z]|-[0-9]+[A-Z]?| 1/2)?|{SMALL_NUMBER}"
ORDINAL = "[0-9]+(?:ST|ND|RD|TH)"
COMMON_UNITS = ["APT", "FL", "RM", "STE", "UNIT"]


def standard_street(recipe: Recipe, street: pl.Expr, in_puerto_rico: pl.Expr) -> pl.Expr:
    """Standardize a street line that has been through `tidy`. Standardizing the result again changes nothing."""
    with recipe.only_for(~_is_already_standard(recipe, street)):
        line = recipe.keep(_remove_punctuation(street) + " ")
        line = _standardize_boxes(recipe, line)
        line = _expand_numbered_roads(recipe, line)
        line = recipe.keep(_shorten_lettered_avenues(line))
        line = recipe.keep(_standardize_floors(recipe, line))
        line = recipe.keep(_mark_tail(recipe, line))
        head = recipe.keep(line.str.replace(f" ?{TAIL}.*| $", ""))
        head = _abbreviate_head(recipe, head, in_puerto_rico)
        tail = line.str.replace(f"^[^{TAIL}]*", "").str.replace_all(TAIL, "", literal=True)
        standard = recipe.keep(_single_spaced(pl.concat_str(head, tail, separator=" ")))
    return pl.coalesce(standard, street)


def _is_already_standard(recipe: Recipe, street: pl.Expr) -> pl.Expr:
    """Recognize the common standard forms, such as PO BOX 12 and 12 ELM ST STE 3, so that most lines skip the work."""
    suffix = any_of(_suffixes(recipe, "plain", "usual")["abbreviation"])
    name = f"(?:(?:[A-Z]+|{ORDINAL}) ){{1,3}}"
    direction = "(?: [NS]?[EW]| [NS])?"
    unit = "(?: (?:STE|APT|UNIT) [0-9]+)?"
    has_standard_form = street.str.contains(f"^(?:PO BOX [0-9]+|[0-9]+ {name}{suffix}{direction}{unit})$")
    is_exception = street.str.contains("^[0-9]+ (?:NORTH|SOUTH|EAST|WEST)| (?:CO|CTY|ST) (?:RD|HWY) ")
    return has_standard_form & ~is_exception


def _remove_punctuation(line: pl.Expr) -> pl.Expr:
    """Remove commas and periods, except the decimal point in MILE 2.5, and put spaces around #."""
    cleaned = (
        line.str.replace_all(r"([0-9])\.([0-9])", f"${{1}}{OPEN}${{2}}")  # Hide each decimal point behind a marker.
        .str.replace_all("[.,]", " ")
        .str.replace_all(OPEN, ".", literal=True)
        .str.replace_all("#[# ]*", " # ")
    )
    return pl.when(line.str.contains("[.,#]")).then(_single_spaced(cleaned)).otherwise(line)


def _standardize_boxes(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Write post office boxes as PO BOX 12, rural routes as RR 3 BOX 9, and highway contract routes as HC 6 BOX 9."""
    po_box = _street_words(recipe, "po_box")
    bare_box = _street_words(recipe, "bare_box")
    bare_route = _street_words(recipe, "bare_route")
    number = "[ #-]*0*([0-9]+)"
    box = "[ -]*(?:BOX|BX|BUZON)[ #-]*"

    standard = line
    for kind, abbreviation in (("contract_route", "HC"), ("rural_route", "RR")):  # HC-06 BOX 9, RURAL ROUTE 3
        route = _street_words(recipe, kind)
        standard = standard.str.replace(f"(^| ){route}{number}{box}", f"${{1}}{abbreviation} ${{2}} BOX ")
        standard = standard.str.replace(f"^{route}{number} ", f"{abbreviation} ${{1}} ")
    # ROUTE 2 BOX 9 is a rural route. A route with a number above 9 is a highway.
    standard = standard.str.replace(f"^{bare_route}[ #-]*0*([0-9]){box}", "RR ${1} BOX ")
    standard = standard.str.replace(f"^{bare_box}[ #-]+([A-Z]?-?[0-9][^ ]* |[A-Z] $)", "PO BOX $1")  # BOX 12
    standard = standard.str.replace_all("([A-Z0-9])PO BOX ([0-9])", "$1 PO BOX $2")  # ELM STPO BOX 12
    standard = standard.str.replace_all(f"{EDGE}{po_box}(?: BOX)?(?:[ #-]*([0-9])| )", "PO BOX $1")  # P O BOX12

    box_or_route = any_of(
        recipe.table("street_word").filter(pl.col("kind").str.contains("_(?:box|route)$"))["spelling"]
    )
    has_box_or_route = line.str.contains(f"(?:^|[^A-Z]){po_box}|PO BOX|{EDGE}{box_or_route}[ #-]*[0-9]|^{bare_box}")
    return pl.when(has_box_or_route).then(standard).otherwise(line)


def _expand_numbered_roads(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Write COUNTY RD 12 as COUNTY ROAD 12, because those words are the road's name and not a suffix."""
    roads = recipe.table("numbered_road")
    state = any_of(recipe.table("usps_state")["code"])
    before = f"^(?:(?:{HOUSE_NUMBER}) )?(?:{_directions(recipe)} )?(?:OLD )??(?:{state} )??"
    pattern = f"({before})({any_of(roads['spelling'])}) (?:# )?({NUMBER} )"
    return _respell(line.str.replace(pattern, f"${{1}}{OPEN}${{2}}{CLOSE} ${{3}}"), roads)


def _shorten_lettered_avenues(line: pl.Expr) -> pl.Expr:
    """Write EAST AVENUE S as E AVENUE S. The letter is the avenue's name, so EAST or WEST is only a direction."""
    return line.str.replace(f"^({HOUSE_NUMBER}) (?:(E)A|(W)E)ST (AVENUE [A-Z](?:-?[0-9]+)? )", "$1 $2$3 $4")


def _standardize_floors(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Write FOURTH FLOOR, 4TH FLOOR and 4FL as FL 4, and remove a dash or a slash before a unit."""
    number_words = recipe.table("number_word")
    floor = any_of(_unit_spellings(recipe, ["FL"]))
    room = any_of([*_unit_spellings(recipe, ["STE", "RM"]), "NO", "#"])
    street_end = f" {_suffixes_before_units(recipe)}(?: {_directions(recipe)})?"
    level = _street_words(recipe, "level")

    result = _remove_dash_before_unit(recipe, line)
    # FOURTH FLOOR becomes 4TH FL, and that becomes FL 4.
    result = result.str.replace_all(f" ({any_of(number_words['word'])}) {floor} $", f" {OPEN}${{1}}{CLOSE}TH FL ")
    result = _respell(result, number_words)
    ordinal_floor = f"(?:{EDGE}|([A-Z]{{3}}))([0-9]+)(?:ST|ND|RD| ?TH) ?{floor} ($|[A-Z]{{3}})"
    result = result.str.replace_all(ordinal_floor, "$1 FL $2 $3")
    # 4FL or 4-FL
    result = result.str.replace(f"([ -])([0-9]{{1,2}})-?{floor} $", "${1}FL $2 ")
    # ELM ST 4 FL. Anywhere but right after the street, the number belongs to another unit.
    result = result.str.replace(f"({street_end}) ([0-9]{{1,2}}) {floor} $", "$1 FL $2 ")
    result = result.str.replace_all("  +", " ")
    # STE 4TH FLOOR is a floor, not a suite.
    result = result.str.replace(f"(?: {room})+ ({floor}) (?:# |NO )?([0-9])", " $1 $2")
    result = _remove_dash_before_unit(recipe, result)
    # ELM ST GROUND FLOOR
    result = result.str.replace(f"({street_end}) ({level}) {floor} $", f"$1 {TAIL}$2 FL ").str.strip_chars_start(" ")
    return pl.when(line.str.contains("FL|/|-[A-Z ]")).then(result).otherwise(line)


def _remove_dash_before_unit(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Write ELM ST-STE 3 and ELM ST/STE 3 as ELM ST STE 3."""
    unit = any_of(_unit_spellings(recipe, COMMON_UNITS))
    return line.str.replace_all(f"([A-Z0-9])(?: ?-)+ ?({unit} )|([^M ])/ ?({unit} )", "$1$3 $2$4")


def _mark_tail(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Abbreviate the units, and put the TAIL marker before each unit or box. The first marker ends the head."""
    units = recipe.table("usps_unit")
    direction = _directions(recipe)
    optional_direction = f"(?: {direction})? "

    # A unit with a number or a letter: SUITE # 200, APT6.
    numbered_unit = any_of(units.filter(numbered="yes")["spelling"])
    unit_id = f"(?:{NUMBER}|[A-Z]|{SMALL_NUMBER}|{direction})"
    line = line.str.replace_all(
        f"{EDGE}({numbered_unit})(?:(?: #| NO)? ({unit_id} )|([0-9][^ ]* ))",
        f"{TAIL}{OPEN}${{1}}{CLOSE} ${{2}}${{3}}",
    )

    # A unit without a number must follow a suffix: REAR is a unit in ELM ST REAR, but FRONT is not in OCEAN FRONT.
    # The common units count too, because the IRS cuts long lines, which may leave STE without its number.
    may_lack_number = (pl.col("numbered") == "no") | pl.col("abbreviation").is_in(COMMON_UNITS)
    unnumbered_unit = any_of(units.filter(may_lack_number)["spelling"])
    suffix = any_of(_suffixes(recipe, "plain", "usual")["spelling"])
    line = line.str.replace(
        f"( {suffix}{optional_direction})({unnumbered_unit}) $", f"${{1}}{TAIL}{OPEN}${{2}}{CLOSE} "
    )
    line = _respell(line, units)

    # A number sign, a dash or a box.
    line = line.str.replace(f"(^| )(# |- |-?PO BOX |-?BOX (?:[A-Z]|{NUMBER}) )", f"${{1}}{TAIL}${{2}}")

    # A bare number or letter after the street: ELM STREET 200, ELM STREET B. The street needs a name of its own,
    # because in W AVENUE B the letter is the name. The letters N, E, S and W are directions.
    named_street = f"[^ {TAIL}]+ [^{TAIL}]*?(?:[^ {TAIL}]{{3}}|[0-9]) {_suffixes_before_units(recipe)}"
    bare_unit = f"(?:NO |NUM |NUMBER )?{NUMBER} |[A-DF-MO-RT-VX-Z] $"
    return line.str.replace(f"^({named_street}{optional_direction})({bare_unit})", f"${{1}}{TAIL}${{2}}")


def _abbreviate_head(recipe: Recipe, head: pl.Expr, in_puerto_rico: pl.Expr) -> pl.Expr:
    """Split the head into its parts, working in from both ends, and abbreviate the suffix and the directions."""
    only_direction = f"^{_directions(recipe)}$"
    number = recipe.keep(head.str.extract(f"^({HOUSE_NUMBER}) "))
    after_number = recipe.keep(head.str.replace(f"^(?:{HOUSE_NUMBER}) ", ""))
    postdirectional = recipe.keep(_postdirectional(recipe, after_number))
    street = recipe.keep(pl.coalesce(after_number.str.strip_suffix(" " + postdirectional), after_number))

    last_word = recipe.keep(street.str.extract(" ([^ ]+)$"))
    other_words = recipe.keep(street.str.replace(" [^ ]+$", ""))
    may_be_english = number.is_not_null() & ~in_puerto_rico
    has_suffix = recipe.keep(_is_suffix(recipe, last_word, other_words, may_be_english))
    name = recipe.keep(pl.when(has_suffix).then(other_words).otherwise(street))  # with any predirectional
    is_street = has_suffix | number.is_not_null()

    first_word = only(is_street & ~_first_word_is_name(recipe, name), name).str.extract("^([^ ]+) ")
    short_predirectional = recipe.keep(_short_direction(recipe, first_word))
    may_shorten_postdirectional = is_street & ~street.str.contains(only_direction)
    short_postdirectional = _short_direction(recipe, only(may_shorten_postdirectional, postdirectional))
    parts = [
        number,
        pl.coalesce(short_predirectional + name.str.replace("^[^ ]+", ""), name),
        only(has_suffix, recipe.look_up(last_word, "usps_street_suffix", "abbreviation")),
        pl.coalesce(short_postdirectional, postdirectional),
    ]
    return pl.concat_str(parts, separator=" ", ignore_nulls=True)


def _postdirectional(recipe: Recipe, street: pl.Expr) -> pl.Expr:
    """Return the direction that ends the street, or null. The letter in COUNTY ROAD N or E AVENUE S is a name."""
    direction = _directions(recipe)
    road = f"(?:{direction} )?(?:(?:COUNTY|STATE|CO) )?(?:ROAD|RD|HIGHWAY|HWY|ROUTE)"
    is_lettered_road = street.str.contains(f"^(?:{road}|[EW] AVENUE) [NSEW]$")
    return only(~is_lettered_road, street).str.extract(f"^.+? ({direction})$")


def _is_suffix(recipe: Recipe, last_word: pl.Expr, other_words: pl.Expr, may_be_english: pl.Expr) -> pl.Expr:
    """Check whether a street's last word is its suffix, according to the word's `use` in usps_street_suffix.

    A "plain" word always is. A "usual" word is, unless the other words are only a direction. A "rare" word, such as
    HILL or VISTA, is just as often part of the name, so the line must also clearly be a numbered English street.
    """
    use = recipe.keep(recipe.look_up(last_word, "usps_street_suffix", "use"))
    spanish = _street_words(recipe, "spanish")
    is_phrase = other_words.str.contains(f"(?:^| )(?:OF|DE|DEL|{spanish})(?: |$)|(?:^| )(?:THE|LA|LAS|LOS|EL)$|^AVE ")
    is_english = may_be_english & ~is_phrase
    has_name = ~other_words.str.contains(f"^{_directions(recipe)}$")
    is_likely = (use == "usual") | ((use == "rare") & is_english)
    return ((use == "plain") | (has_name & is_likely)).fill_null(False)


def _first_word_is_name(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Check whether a leading direction belongs to the name, as in NORTH STREET EXT and WEST POINT RD."""
    suffix = any_of(_suffixes(recipe, "plain").filter(~pl.col("abbreviation").is_in(["HWY", "LOOP"]))["spelling"])
    listed_name = _street_words(recipe, "own_name")
    return name.str.contains(f"^[^ ]+ (?:OF|AND|&|{suffix})(?: |$)|^[^ ]+ LOOP$|^{listed_name}$")


def _short_direction(recipe: Recipe, word: pl.Expr) -> pl.Expr:
    """Abbreviate a direction. Any other word gives null."""
    return recipe.look_up(word, "usps_directional", "abbreviation")


def _respell(line: pl.Expr, table: pl.DataFrame) -> pl.Expr:
    """Replace each word between OPEN and CLOSE, which is in the table's first column, with the second column."""
    return swap(line, {OPEN + old + CLOSE: new for old, new, *_ in table.rows()})


def _single_spaced(line: pl.Expr) -> pl.Expr:
    return line.str.replace_all("  +", " ").str.strip_chars(" ")


def _directions(recipe: Recipe) -> str:
    """Return a pattern for any spelling of a direction."""
    return any_of(recipe.table("usps_directional")["spelling"])


def _street_words(recipe: Recipe, kind: str) -> str:
    """Return a pattern for the words of one kind in street_word."""
    return any_of(recipe.table("street_word", kind=kind)["spelling"])


def _unit_spellings(recipe: Recipe, abbreviations: list[str]) -> pl.Series:
    return recipe.table("usps_unit").filter(pl.col("abbreviation").is_in(abbreviations))["spelling"]


def _suffixes(recipe: Recipe, *uses: str) -> pl.DataFrame:
    return recipe.table("usps_street_suffix").filter(pl.col("use").is_in(uses))


def _suffixes_before_units(recipe: Recipe) -> str:
    """Return a pattern for the suffixes after which a number is a unit. After ROAD, a number may be the road's name."""
    suffixes = _suffixes(recipe, "plain", "usual").filter(~pl.col("abbreviation").is_in(["RD", "HWY", "LOOP"]))
    return any_of(suffixes["spelling"])
