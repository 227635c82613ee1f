"""Street lines by USPS Publication 28. Words are abbreviated by position, so a street's own name never is.

100       NORTH    MAIN   STREET   WEST     SUITE 200
number    pre      name   suffix   post     tail
"""

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import EDGE, any_of, only, swap

# Post office boxes and rural routes, in the forms of USPS Publication 28.


PO_BOX = "(?:^|[ -])PO BOX(?: |$)"
RURAL_ROUTE = "^(?:RR|HC)(?: [0-9]| BOX |$)|[ -](?:RR|HC) (?:[0-9]+ )?BOX |^(?:ROUTE [0-9]|STAR ROUTE(?: [A-Z])?)$"


def standard_mailboxes(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Respell the boxes and routes in a line that ends with a space."""

    def words(kind: str) -> str:
        return any_of(recipe.table("street_word", kind=kind)["spelling"])

    number, box = "[ #-]*0*([0-9]+)", "[ -]*(?:BOX|BX|BUZON)[ #-]*"
    spellings = recipe.table("street_word").filter(pl.col("kind").str.contains("_(?:box|route)$"))["spelling"]
    has_one = line.str.contains(
        f"(?:^|[^A-Z]){words('po_box')}|PO BOX|{EDGE}{any_of(spellings)}[ #-]*[0-9]|^{words('bare_box')}"
    )
    filed = line
    # HC-06 BOX 9, RURAL ROUTE 3
    for kind, route in (("contract_route", "HC"), ("rural_route", "RR")):
        line = line.str.replace(f"(^| ){words(kind)}{number}{box}", f"${{1}}{route} ${{2}} BOX ")
        line = line.str.replace(f"^{words(kind)}{number} ", f"{route} ${{1}} ")
    standard = (
        line.str.replace(f"^{words('bare_route')}[ #-]*0*([0-9]){box}", "RR ${1} BOX ")  # higher ones are highways
        .str.replace(f"^{words('bare_box')}[ #-]+([A-Z]?-?[0-9][^ ]* |[A-Z] $)", "PO BOX $1")
        .str.replace_all("([A-Z0-9])PO BOX ([0-9])", "$1 PO BOX $2")
        .str.replace_all(f"{EDGE}{words('po_box')}(?: BOX)?(?:[ #-]*([0-9])| )", "PO BOX $1")
    )
    return pl.when(has_one).then(standard).otherwise(filed)


TAIL, OPEN, CLOSE = "\x1f", "\x02", "\x03"  # marks: where the tail starts; around words to respell
NUMBERED = "[A-Z]{0,2}-?[0-9][^ ]*"
SMALL_NUMBER = "ONE|TWO|THREE|FOUR|FIVE"
HOUSE_NUMBER = f"[NSEW]?[0-9]+(?:-?[A-Z]|-[0-9]+[A-Z]?| 1/2)?|{SMALL_NUMBER}"
USUAL_UNITS = ["APT", "FL", "RM", "STE", "UNIT"]
ORDINAL = "[0-9]+(?:ST|ND|RD|TH)"


def standard_street(recipe: Recipe, street: pl.Expr, in_puerto_rico: pl.Expr) -> pl.Expr:
    """Standardize a tidy street line. Doing it twice changes nothing more."""
    with recipe.only_for(~_is_settled(recipe, street)):
        line = recipe.keep(
            pl.when(street.str.contains("[.,#]")).then(_without_punctuation(street)).otherwise(street) + " "
        )
        line = recipe.keep(_lettered_avenues(_numbered_roads(recipe, standard_mailboxes(recipe, line))))
        line = recipe.keep(pl.when(line.str.contains("FL|/|-[A-Z ]")).then(_floors(recipe, line)).otherwise(line))
        line = recipe.keep(_mark_tail(recipe, line))
        head = _abbreviate(recipe, recipe.keep(line.str.replace(f" ?{TAIL}.*| $", "")), in_puerto_rico)
        tail = line.str.replace(f"^[^{TAIL}]*", "").str.replace_all(TAIL, "", literal=True)
        standard = recipe.keep(_single_spaced(pl.concat_str(head, tail, separator=" ")))
    return pl.coalesce(standard, street)


def _without_punctuation(line: pl.Expr) -> pl.Expr:
    """Commas and full stops go, except the point in MILE 2.5, and # stands alone."""
    line = line.str.replace_all(r"([0-9])\.([0-9])", f"${{1}}{OPEN}${{2}}").str.replace_all("[.,]", " ")
    return _single_spaced(line.str.replace_all(OPEN, ".", literal=True).str.replace_all("#[# ]*", " # "))


def _single_spaced(line: pl.Expr) -> pl.Expr:
    return line.str.replace_all("  +", " ").str.strip_chars(" ")


def _suffixes(recipe: Recipe, *uses: str) -> pl.DataFrame:
    return recipe.table("usps_street_suffix").filter(pl.col("use").is_in(uses))


def _directions(recipe: Recipe) -> str:
    return any_of(recipe.table("usps_directional")["spelling"])


def _respell(line: pl.Expr, table: pl.DataFrame) -> pl.Expr:
    """Replace each marked spelling in the table's first column by the one in its second."""
    return swap(line, {OPEN + old + CLOSE: new for old, new, *_ in table.rows()})


def _is_settled(recipe: Recipe, street: pl.Expr) -> pl.Expr:
    """Most lines arrive in standard form, and skip the work."""
    suffix = any_of(_suffixes(recipe, "plain", "usual")["abbreviation"])
    standard = f"^(?:PO BOX [0-9]+|[0-9]+ (?:(?:[A-Z]+|{ORDINAL}) ){{1,3}}{suffix}(?: [NS]?[EW]| [NS])?"
    standard += "(?: (?:STE|APT|UNIT) [0-9]+)?)$"
    return street.str.contains(standard) & ~street.str.contains(
        "^[0-9]+ (?:NORTH|SOUTH|EAST|WEST)| (?:CO|CTY|ST) (?:RD|HWY) "
    )


def _numbered_roads(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """In COUNTY RD 12 the words are the road's name, so they are written out."""
    roads, states = recipe.table("numbered_road"), any_of(recipe.table("usps_state")["code"])
    before = f"^(?:(?:{HOUSE_NUMBER}) )?(?:{_directions(recipe)} )?(?:OLD )??(?:{states} )??"
    pattern = f"({before})({any_of(roads['spelling'])}) (?:# )?({NUMBERED} )"
    return _respell(line.str.replace(pattern, f"${{1}}{OPEN}${{2}}{CLOSE} ${{3}}"), roads)


def _lettered_avenues(line: pl.Expr) -> pl.Expr:
    """In EAST AVENUE S the letter is the name, so the direction is only a direction."""
    return line.str.replace(f"^({HOUSE_NUMBER}) (?:(E)A|(W)E)ST (AVENUE [A-Z](?:-?[0-9]+)? )", "$1 $2$3 $4")


def _floors(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """FOURTH FLOOR, 4TH FLOOR and 4FL become FL 4, and a dash or slash before a unit goes."""
    units, words = recipe.table("usps_unit"), recipe.table("number_word")
    floor = any_of(units.filter(abbreviation="FL")["spelling"])
    room = any_of([*units.filter(pl.col("abbreviation").is_in(["STE", "RM"]))["spelling"], "NO", "#"])
    usual = any_of(units.filter(pl.col("abbreviation").is_in(USUAL_UNITS))["spelling"])
    street = f" {any_of(_never_numbered(recipe))}(?: {_directions(recipe)})?"
    level = any_of(recipe.table("street_word", kind="level")["spelling"])

    def undashed(text: pl.Expr) -> pl.Expr:
        return text.str.replace_all(f"([A-Z0-9])(?: ?-)+ ?({usual} )|([^M ])/ ?({usual} )", "$1$3 $2$4")

    line = undashed(line).str.replace_all(f" ({any_of(words['word'])}) {floor} $", f" {OPEN}${{1}}{CLOSE}TH FL ")
    line = (
        _respell(line, words)
        .str.replace_all(f"(?:{EDGE}|([A-Z]{{3}}))([0-9]+)(?:ST|ND|RD| ?TH) ?{floor} ($|[A-Z]{{3}})", "$1 FL $2 $3")
        .str.replace(f"([ -])([0-9]{{1,2}})-?{floor} $", "${1}FL $2 ")
        .str.replace(f"({street}) ([0-9]{{1,2}}) {floor} $", "$1 FL $2 ")  # elsewhere the number is another unit's
        .str.replace_all("  +", " ")
        .str.replace(f"(?: {room})+ ({floor}) (?:# |NO )?([0-9])", " $1 $2")  # STE 4TH FLOOR is a floor
    )
    return undashed(line).str.replace(f"({street}) ({level}) {floor} $", f"$1 {TAIL}$2 FL ").str.strip_chars_start(" ")


def _never_numbered(recipe: Recipe) -> pl.Series:
    """A number after ROAD or HIGHWAY may be the road's own. After these suffixes it is a unit."""
    return _suffixes(recipe, "plain", "usual").filter(~pl.col("abbreviation").is_in(["RD", "HWY", "LOOP"]))["spelling"]


def _mark_tail(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Standardize the units, and mark each unit or box: the first mark ends the street itself."""
    units = recipe.table("usps_unit")
    numbered = any_of(units.filter(numbered="yes")["spelling"])
    # The IRS cuts long lines, which may leave STE without its number.
    unnumbered = any_of(
        units.filter((pl.col("numbered") == "no") | pl.col("abbreviation").is_in(USUAL_UNITS))["spelling"]
    )
    suffixes = _suffixes(recipe, "plain", "usual")
    after_suffix = f"(?: {_directions(recipe)})? "
    unit_id = f"(?:{NUMBERED}|[A-Z]|{SMALL_NUMBER}|{_directions(recipe)})"
    unit = f"{TAIL}{OPEN}${{1}}{CLOSE}"

    # SUITE # 200, APT6
    line = line.str.replace_all(f"{EDGE}({numbered})(?:(?: #| NO)? ({unit_id} )|([0-9][^ ]* ))", unit + " ${2}${3}")
    # REAR is a unit in ELM ST REAR, but FRONT is none in OCEAN FRONT.
    line = line.str.replace(
        f"( {any_of(suffixes['spelling'])}{after_suffix})({unnumbered}) $", f"${{1}}{TAIL}{OPEN}${{2}}{CLOSE} "
    )
    # Then # 12, a dash, or a box.
    line = _respell(line, units).str.replace(
        f"(^| )(# |- |-?PO BOX |-?BOX (?:[A-Z]|{NUMBERED}) )", f"${{1}}{TAIL}${{2}}"
    )
    # A bare unit, as in ELM STREET 200 or ELM STREET B. But W AVENUE B is a name, and N, E, S and W are directions.
    return line.str.replace(
        f"^([^ {TAIL}]+ [^{TAIL}]*?(?:[^ {TAIL}]{{3}}|[0-9]) {any_of(_never_numbered(recipe))}{after_suffix})"
        f"((?:NO |NUM |NUMBER )?{NUMBERED} |[A-DF-MO-RT-VX-Z] $)",
        f"${{1}}{TAIL}${{2}}",
    )


def _abbreviate(recipe: Recipe, head: pl.Expr, in_puerto_rico: pl.Expr) -> pl.Expr:
    direction = _directions(recipe)
    is_direction = f"^{direction}$"
    number = recipe.keep(head.str.extract(f"^({HOUSE_NUMBER}) "))
    body = recipe.keep(head.str.replace(f"^(?:{HOUSE_NUMBER}) ", ""))

    # The letter in COUNTY ROAD N or E AVENUE S is the road's name.
    road = f"(?:{direction} )?(?:(?:COUNTY|STATE|CO) )?(?:ROAD|RD|HIGHWAY|HWY|ROUTE)"
    lettered = body.str.contains(f"^(?:{road}|[EW] AVENUE) [NSEW]$")
    post = recipe.keep(only(~lettered, body).str.extract(f"^.+? ({direction})$"))
    core = recipe.keep(pl.coalesce(body.str.strip_suffix(" " + post), body))
    last = recipe.keep(core.str.extract(" ([^ ]+)$"))
    name = recipe.keep(core.str.replace(" [^ ]+$", ""))

    # Rare suffixes (HILL, VISTA) are as often part of the name, so they need a line that is plainly an English street.
    use = recipe.keep(recipe.look_up(last, "usps_street_suffix", "use"))
    spanish = any_of(recipe.table("street_word", kind="spanish")["spelling"])
    is_prose = name.str.contains(f"(?:^| )(?:OF|DE|DEL|{spanish})(?: |$)|(?:^| )(?:THE|LA|LAS|LOS|EL)$|^AVE ")
    is_english = number.is_not_null() & ~in_puerto_rico & ~is_prose
    has_suffix = (use == "plain") | (
        ~name.str.contains(is_direction) & ((use == "usual") | ((use == "rare") & is_english))
    )
    has_suffix = recipe.keep(has_suffix.fill_null(False))
    name = recipe.keep(pl.when(has_suffix).then(name).otherwise(core))
    is_street = has_suffix | number.is_not_null()

    # In SOUTH ST, NORTH STREET EXT and WEST POINT RD, the direction is the name.
    plain = any_of(_suffixes(recipe, "plain").filter(~pl.col("abbreviation").is_in(["HWY", "LOOP"]))["spelling"])
    own_names = any_of(recipe.table("street_word", kind="own_name")["spelling"])
    may_shorten = is_street & ~name.str.contains(f"^[^ ]+ (?:OF|AND|&|{plain})(?: |$)|^[^ ]+ LOOP$|^{own_names}$")
    pre = recipe.keep(
        recipe.look_up(only(may_shorten, name).str.extract("^([^ ]+) "), "usps_directional", "abbreviation")
    )
    short_post = recipe.look_up(
        only(is_street & ~core.str.contains(is_direction), post), "usps_directional", "abbreviation"
    )
    words = [
        number,
        pl.coalesce(pre + name.str.replace("^[^ ]+", ""), name),
        only(has_suffix, recipe.look_up(last, "usps_street_suffix", "abbreviation")),
        pl.coalesce(short_post, post),
    ]
    return pl.concat_str(words, separator=" ", ignore_nulls=True)
