"""Choosing which columns of a user's table hold the EIN, the name and the parts of the address.

A column that the user names is always used. Otherwise the choice rests on the headings and the values together (see
evidence.py). Where two readings would give different answers and neither is clearly right, the user is asked.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.wording import listed
from bmfkit.formats.header import normal_name
from bmfkit.formats.tables import TableMismatch
from bmfkit.lists.evidence import (
    NAME_MARKS,
    STREET,
    YEAR,
    Column,
    is_city,
    place_of_zip,
    read_heading,
    share_true,
    state_code,
)
from bmfkit.query.fields import UNSTORED
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import BMF, Workspace

MATCH = "bmf_match"
STANDING = "bmf_standing"
MATCHED_EIN = "bmf_ein"

#: In the order of choosing: each part of an address is checked against the parts that were chosen before it.
PLACE_TESTS: dict[str, Callable[[str], object]] = {
    "state": state_code,
    "city": is_city,
    "zip": place_of_zip,
    "street": STREET.search,
}
#: A column is "repeated beside" another if each of its values has this many different neighbors there, on average.
REPEATED = 1.5
#: Examining values is slow, so any further column is considered only if its heading names a role.
MOST_EXAMINED = 500
MOST_SHOWN = 5  # columns in a message


def find_columns(
    table: pl.DataFrame, named: Mapping[str, str | None], keys: Sequence[str], workspace: Workspace
) -> dict[str, str]:
    """Map each role in `named` to its column, if it has one. Raise TableMismatch if none of `keys` has a column.

    `named` has the user's choice for each role: a heading, "" for no column, or None to find the column.
    """
    chosen = {role: Column(table[_find_named(table, name)], workspace) for role, name in named.items() if name}
    wanted = [role for role, name in named.items() if name is None]
    names = _own_columns(table.columns, workspace)
    names = names[:MOST_EXAMINED] + [name for name in names[MOST_EXAMINED:] if _has_known_heading(name)]
    own = [Column(table[name], workspace) for name in names]

    def unused() -> list[Column]:
        used = {column.name for column in chosen.values()}
        return [column for column in own if column.name not in used]

    if "ein" in wanted:
        earlier = Column(table[MATCHED_EIN], workspace) if MATCHED_EIN in table.columns else None
        if ein := _choose_ein(unused(), earlier):
            chosen["ein"] = ein
    if "name" in wanted:
        name = _choose_name(unused(), chosen.get("ein"), is_key="name" in keys, is_ein_named=bool(named.get("ein")))
        if name:
            chosen["name"] = name
    if not any(role in chosen for role in keys):
        raise _no_key(own, [role for role in keys if role in wanted], keys)
    if "ein" in wanted and "name" in chosen:
        _check_ein(chosen.get("ein"), chosen["name"], unused(), can_use_names="name" in keys)

    payers = [column for column in unused() if "name" in chosen and _is_payer(column, chosen["name"])]
    for role in PLACE_TESTS:
        if role in wanted and (place := _choose_place(role, unused(), chosen, payers)):
            chosen[role] = place
    return {role: chosen[role].name for role in named if role in chosen}


def _has_known_heading(name: str) -> bool:
    heading = read_heading(name)
    return bool(heading.says_ein or heading.plain_role)


def _find_named(table: pl.DataFrame, name: str) -> str:
    if name in table.columns:
        return name
    fits = [heading for heading in table.columns if normal_name(heading) == normal_name(name)]
    if len(fits) != 1:
        raise TableMismatch(f"no column {name}", unknown_value("column", name, table.columns))
    return fits[0]


def _own_columns(names: Sequence[str], workspace: Workspace) -> list[str]:
    """Return the columns that no earlier run added."""
    own = [name for name in names if not name.startswith("bmf_") and not name.endswith("_bmf")]
    # match and enrich both add bmf_match, and only match adds bmf_score.
    is_enriched = f"{MATCH}_bmf" in names or (MATCH in names and "bmf_score" not in names)
    manifest = catalog.in_force(workspace, BMF) if is_enriched else None
    if not manifest:
        return own
    addable = {*catalog.scan_processed(workspace, manifest).collect_schema(), *UNSTORED}
    addable -= {"state", "city", "zip"}  # These short names are far more often the user's own address.
    # enrich needed a column of EINs, so a lone `ein` is the user's.
    if MATCHED_EIN not in names and sum(read_heading(name).says_ein for name in own if name not in addable) == 0:
        addable.remove("ein")
    return [name for name in own if name not in addable or f"{name}_bmf" in names]


# The EIN


def _choose_ein(columns: Sequence[Column], earlier: Column | None) -> Column | None:
    """Choose the EIN column. `earlier` is the column that `match` added, which is used if the user has none."""
    fits = [column for column in columns if column.heading.says_ein]
    if earlier and not any(column.values for column in fits):
        return fits[0] if fits else earlier
    if not fits:
        fits = [column for column in _nine_digit_columns(columns) if column.holds_eins]
    elif all(column.eins.has_nulls() for column in fits):  # a column with another heading may have the missing EINs
        others = [each for each in columns if each not in fits and each.heading.subject != "payer"]
        fuller = [each for each in _nine_digit_columns(others) if all(map(each.is_fuller_than, fits))]
        fits += [column for column in fuller if column.holds_eins]
    fits = [column for column in fits if column.values] or fits
    # One EIN that is repeated beside the recipients' EINs is the payer's.
    for recipients in _about(fits, "recipient"):
        fits = [column for column in fits if len(column.values) != 1 or column.spread(recipients) < REPEATED]
    if len(fits) <= 1:
        return fits[0] if fits else None
    # A table may have the EIN in two formats, or a column such as "EIN checked?". Use a column that has every EIN.
    for column in filter(None, [*fits, earlier]):  # `earlier` gathers the EINs of sheets with different headings
        if all((other.eins.is_null() | other.eins.eq_missing(column.eins)).all() for other in fits):
            return column
    raise _ask(fits, "ein")


def _nine_digit_columns(columns: Iterable[Column]) -> list[Column]:
    """Return the columns that could hold EINs: not, for example, those headed Routing Number or ZIP."""
    unexplained = [each for each in columns if each.heading.subject != "other" and not each.heading.mentions("zip")]
    return [column for column in unexplained if column.has_nine_digits]


def _check_ein(ein: Column | None, name: Column, others: Sequence[Column], *, can_use_names: bool) -> None:
    """Raise if the EINs seem to be a payer's, or if there are none but some column may hold them."""
    by_name = f"To identify each row by {name.name!r} alone, use {_none('on')}."
    if not ein or not ein.values:
        doubtful = [column for column in _nine_digit_columns(others) if column.share(place_of_zip) < 0.9]
        if doubtful:
            raise UsageError(
                f"{_show(doubtful)} may hold EINs, but few of the numbers are listed in this workspace. "
                f"If they are EINs, name the column with {option('on')}. {by_name}"
            )
        return
    spread = ein.spread(name)
    if ein.name == MATCHED_EIN or spread < REPEATED:
        return
    has_payer = ein.heading.subject == "payer" or any(_is_payer(column, name) for column in others)
    # One organization's name can be typed in several ways, and a few grantees can share a sponsor.
    if (has_payer or spread >= 3) and ein.share_named_by(name) < 0.3:
        by_name = by_name if can_use_names else "To find the recipients' EINs, use `match`."
        raise UsageError(
            f"{ein} repeats an EIN beside different names in {name}, so it seems to be the payer's or a sponsor's. "
            f"{by_name} To use these EINs anyway, name their column with {option('on')}."
        )


# The name


def _choose_name(columns: Sequence[Column], ein: Column | None, *, is_key: bool, is_ein_named: bool) -> Column | None:
    """Choose the name column. If the name is not a key, it only adds a warning column, so doubts raise no error."""
    empty = [column for column in columns if column.may_hold_names and not column.values]
    candidates = [column for column in columns if column.may_hold_names and column.values]
    if ein and is_ein_named:  # the user has said whose EINs to use, even if they are a payer's
        candidates = [each for each in candidates if ein.spread(each) < REPEATED] or candidates
    else:
        recipients = _about(candidates, "recipient")
        candidates = [each for each in candidates if not any(_is_payer(each, other) for other in recipients)]

    best = _best_names(candidates, ein)
    if not best and is_key:
        # A heading such as Description can hide names, as in a bank's export.
        hidden = [each for each in columns if each.is_name_shaped and each not in candidates and not each.holds_people]
        hidden = [each for each in hidden if each.has_listed_names or (ein and ein.share_named_by(each) >= 0.5)]
        best = [column for column in hidden if not column.heading.subject and not candidates]
        candidates += hidden
    if not best:
        if candidates and ein and is_key:
            raise UsageError(
                f"{_show(candidates)} may hold names, which are compared with the EINs to catch a wrong EIN. "
                f"Give the column with {option('name')}, or give {_none('name')} to skip the comparison."
            )
        return empty[0] if empty and not candidates else None
    # A column such as Legal Name may be filled only here and there, which would leave the other rows without a name.
    fuller = [each for each in candidates if each not in best and _fills_gaps(each, best[0])]
    if len(best) == 1 and (same := [each for each in fuller if _names_the_same_party(each, best[0])]):
        best = _best_names(same, ein) or best
    rivals = [
        each for each in candidates if each not in best and (_is_rival(each, best[0]) or _fills_gaps(each, best[0]))
    ]
    if is_key and (rivals or len(best) > 1):
        raise _ask(best + rivals, "name")
    # For `enrich`, a rival that shows the EIN to be a payer's is the recipient's name.
    return next((rival for rival in rivals if ein and ein.spread(rival) >= REPEATED), best[0])


def _best_names(candidates: Sequence[Column], ein: Column | None) -> list[Column]:
    """Return the candidates that have the strongest kind of evidence."""
    plain = [column for column in candidates if column.heading.plain_role]
    others = [column for column in candidates if column not in plain]
    if all(column.holds_people for column in plain) and any(column.holds_names for column in others):
        plain = [column for column in plain if column.heading.marks != {"name"}]
    for mark in NAME_MARKS:
        if marked := [column for column in plain if mark in column.heading.marks]:
            return marked

    if ein and (agreeing := [column for column in others if ein.share_named_by(column) >= 0.5]):
        return agreeing[:1]
    likely = [column for column in others if column.holds_names]
    if ein or len(others) > 1:
        likely = [column for column in likely if column.heading.subject != "payer"]
    likely = _about(likely, "recipient") or [each for each in likely if each.heading.mentions("name")] or likely
    if len(likely) > 1 and all(likely[0].agreement(other) >= 0.8 for other in likely):
        return likely[:1]
    if not likely and len(others) == 1:
        return _about(others, "recipient")
    return likely


def _fills_gaps(column: Column, best: Column) -> bool:
    """Test whether a column has the names of organizations in more rows than the best candidate has."""
    if not column.is_fuller_than(best) or column.heading.subject == "payer":
        return False
    if column.heading.plain_role:
        return column.heading.marks != {"name"} or not column.holds_people
    return column.holds_names


def _names_the_same_party(column: Column, best: Column) -> bool:
    is_everyday_name = "legal" in best.heading.marks and "owner" in column.heading.marks
    return is_everyday_name or column.agreement(best) >= 0.5


def _is_rival(column: Column, best: Column) -> bool:
    """Test whether a column may hold the recipients, while the best candidate holds something else."""
    if best.heading.subject == "recipient" or column.heading.subject == "payer" or column.holds_people:
        return False
    if not column.pairs(best) or column.agreement(best) >= 0.5:
        return False
    if best.spread(column) >= REPEATED:
        return len(best.values) == 1 or best.heading.subject == "payer" or column.holds_names
    if column.heading.plain_role:
        return False
    return (column.heading.subject == "recipient" or best.noun_share == 0) and column.holds_names


def _is_payer(column: Column, recipient: Column) -> bool:
    """Test whether a column names those who paid the organizations in `recipient`."""
    if column.heading.subject == "recipient" or not column.may_hold_names:
        return False
    if column.heading.subject == "payer":
        return recipient.heading.subject != "payer"
    holds_organizations = column.noun_share >= 0.5 or "owner" in column.heading.marks
    return holds_organizations and column.spread(recipient) >= REPEATED


# The address


def _choose_place(
    role: str, columns: Sequence[Column], chosen: Mapping[str, Column], payers: Sequence[Column]
) -> Column | None:
    """Choose the column of one part of the address. `payers` are the name columns of another party."""
    name_words = chosen["name"].heading.words if "name" in chosen else frozenset()
    payer_words = {word for payer in payers for word in payer.heading.words} - name_words
    is_about_payers = "name" in chosen and chosen["name"].heading.subject == "payer"

    def is_another_partys(column: Column) -> bool:
        if column.heading.subject == "payer":
            return not is_about_payers and (bool(payers) or not column.heading.plain_role)
        return column.heading.subject != "recipient" and bool(column.heading.words & payer_words)

    columns = [each for each in columns if each.heading.subject != "other" and not is_another_partys(each)]
    plain = [column for column in columns if column.heading.plain_role == role]
    empty = [column for column in plain if not column.values]
    plain = [column for column in plain if column.values]
    if len(plain) == 1 and not payers and (role != "state" or _holds_place(role, plain[0], chosen)):
        return plain[0]
    fits = [column for column in columns if _holds_place(role, column, chosen)]
    fits = _about(fits, "recipient") or fits
    if plain_fits := [column for column in fits if column in plain]:
        return plain_fits[0]
    fits = [column for column in fits if column.heading.mentions(role)] or fits
    if not fits:
        return next(iter(plain + empty), None)  # its values may be foreign, which must prevent a match
    if plain and not fits[0].heading.mentions(role) and plain[0].share(str.isalpha):
        if role == "state":  # the plain column may hold provinces, or a status such as Approved
            raise _ask([plain[0], *fits], role)
        return plain[0]

    # The parts of one address have similar headings, and stand together.
    parts = [chosen[part] for part in PLACE_TESTS if part in chosen]
    address_words = name_words.union(*(part.heading.words for part in parts))
    most_shared = max(len(column.heading.words & address_words) for column in fits)
    fits = [column for column in fits if len(column.heading.words & address_words) == most_shared]
    decides_state = role == "state" or (role == "zip" and "state" not in chosen)
    if decides_state and any(column.pairs(fits[0]) and column.agreement(fits[0]) < 0.8 for column in fits):
        raise _ask(fits, role)
    return min(fits, key=lambda column: column.cells.null_count())


def _holds_place(role: str, column: Column, chosen: Mapping[str, Column]) -> bool:
    """Test a column's values. Less is asked of them if the heading mentions the role."""
    is_mentioned = column.heading.mentions(role)
    if column.heading.subject == "number" and not is_mentioned:
        return False
    share = column.share(PLACE_TESTS[role])
    if is_mentioned:
        return share >= 0.4
    if role == "state":
        return share >= 0.7 and [value.upper() for value in column.values] != ["OK"]
    if role == "city":
        return share >= 0.6 and not column.heading.mentions("name") and _are_cities(column, chosen.get("state"))
    if role == "street":
        return share >= 0.5
    return share >= 0.6 and _are_zips(column, chosen)


def _are_cities(column: Column, states: Column | None) -> bool:
    """Tell cities from words such as Grant or Hope, which are the names of towns too."""
    if states:
        return share_true([is_city(city, state_code(state)) for city, state in column.pairs(states)]) >= 0.5
    return len(column.values) > 1 or "," in column.values[0]


def _are_zips(column: Column, chosen: Mapping[str, Column]) -> bool:
    """Tell ZIP codes from amounts, years and serial numbers, many of which are some place's ZIP code."""

    def agrees_with(role: str) -> bool:
        agrees = []
        for code, typed in column.pairs(chosen[role]):
            place = place_of_zip(code)
            agrees.append(place and (state_code(typed) == place.state or typed.startswith(place.city)))
        return share_true(agrees) >= 0.5

    if "city" in chosen and agrees_with("city"):
        return True
    numbers = sorted(int(value) for value in column.values if value.isdecimal())
    is_serial = len(numbers) > 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    if is_serial or column.share(YEAR.fullmatch) > 0.5:
        return False
    if "state" in chosen:
        return agrees_with("state")
    return "city" not in chosen and column.share(lambda value: len(value) >= 5 and place_of_zip(value)) >= 0.8


# Questions for the user


def _about(columns: Iterable[Column], subject: str) -> list[Column]:
    return [column for column in columns if column.heading.subject == subject]


def _ask(columns: Sequence[Column], role: str) -> UsageError:
    label = {"ein": "EIN", "zip": "ZIP"}.get(role, role)
    return UsageError(f"More than one column could be the {label}: {_show(columns)}. {_advise(role)}")


def _no_key(columns: Sequence[Column], wanted: Sequence[str], keys: Sequence[str]) -> Exception:
    if not wanted:
        return UsageError(f"A column for the {' or '.join(keys)} is required, but you asked to use none.")
    labels = ["EIN" if role == "ein" else role for role in wanted]
    promising = sorted(columns, key=lambda column: not (column.may_hold_names or column.has_nine_digits))
    shown = f" The columns are {listed(promising, most=MOST_SHOWN)}." if columns else ""
    advice = _advise(wanted[0])
    if len(wanted) > 1:
        advice = f"Name the column with {option('on')} for EINs, or with {option('name')} for names."
    error = UsageError(f"No column clearly holds the {' or the '.join(labels)}.{shown} {advice}")
    return TableMismatch(f"no {labels[0]} column", error)


def _advise(role: str) -> str:
    return f"Name the column with {option('on')}." if role == "ein" else f"Give the column with {option(role)}."


def _none(keyword: str) -> str:
    """Spell the argument that asks for no column."""
    spelled = option(keyword, "")
    return spelled if spelled.endswith('""') else f'{spelled}""'


def _show(columns: Sequence[Column]) -> str:
    return " or ".join(str(column) for column in columns[:MOST_SHOWN])
