"""The rules of an organization's standing. The first that fits decides, and the manual's table is made from these."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.transforms.text import EDGE, any_of

# A grantee's class under section 509(a), and what that asks of a funder. The table is grantee_class.


CLASSES_DIFFER = "classes_differ"
NO_CHARITY, UNSTATED = "none", "09"


def of_class(code: pl.Expr, column: str) -> pl.Expr:
    table = bundled("grantee_class")
    return code.replace_strict(table["code"], table[column], default=None, return_dtype=pl.String)


def class_codes() -> dict[str, pl.Expr]:
    """The BMF's class comes first, since in Publication 78 GROUP and FORGN stand in place of one."""
    known = bundled("grantee_class")["code"].to_list()
    foundation = pl.col("foundation_code").cast(pl.String).str.zfill(2)
    of_charity = pl.when(foundation.is_in(known)).then(foundation).otherwise(pl.lit(UNSTATED))
    in_bmf = pl.when(pl.col("subsection_code") != 3).then(pl.lit(NO_CHARITY)).when("in_bmf").then(of_charity)
    in_pub78 = pl.col("pub78_donee_codes").str.extract(f"{EDGE}{any_of(known)}{EDGE}", 0)
    return {
        "class_code": pl.coalesce(in_bmf, in_pub78, pl.when("in_pub78").then(pl.lit(UNSTATED))),
        CLASSES_DIFFER: (of_class(in_bmf, "kind") != of_class(in_pub78, "kind")).fill_null(False),
    }


STANDINGS = GOOD, NOT_DEDUCTIBLE, REVIEW, REVOKED, NOT_LISTED, UNKNOWN = (
    *("good", "not_deductible", "review", "revoked", "not_listed", "unknown"),
)


class StandingRule(NamedTuple):
    code: str
    standing: str
    condition: str  # in words
    holds: pl.Expr
    advice: str


class Remark(NamedTuple):
    """A further reason, which changes no standing."""

    code: str
    condition: str
    holds: pl.Expr


fact = pl.col
in_bmf, in_pub78, is_open, covers = fact("in_bmf"), fact("in_pub78"), fact("is_open"), fact("bmf_covers")
is_unlisted, deductibility = ~in_bmf & ~in_pub78, fact("deductibility_code")

RULES = [
    StandingRule(
        "no_ein",
        UNKNOWN,
        "There is no usable EIN, and no sure match by name",
        fact("ein").is_null(),
        "Ask the organization for its EIN.",
    ),
    StandingRule(
        "name_disagrees",
        REVIEW,
        "The name on the row does not agree with the EIN's",
        ~fact("name_agrees"),
        "Confirm the EIN: it may be mistyped, or be a parent's or a sponsor's.",
    ),
    StandingRule(
        "revoked",
        REVOKED,
        "A revocation is open, and neither the BMF nor Publication 78 lists it since the posting",
        is_open & ~fact("is_listed_since") & covers,
        "Do not treat it as exempt, unless it shows a newer letter from the IRS.",
    ),
    StandingRule(
        "revoked_outside_scope",
        REVIEW,
        "The same, but the BMF held does not cover its state",
        is_open & ~fact("is_listed_since"),
        "It may have been recognized again. Build a BMF that covers it with `bmfkit run`, and check again.",
    ),
    StandingRule(
        "revoked_but_listed",
        REVIEW,
        "A revocation is open, yet it is still listed",
        is_open,
        "The lists conflict. Ask for the IRS's letter of reinstatement.",
    ),
    StandingRule(
        "lists_not_current",
        UNKNOWN,
        "A list is missing, failed its checks, or is over 75 days old on the day asked about",
        ~fact("lists_are_sound"),
        "",  # it depends on the lists
    ),
    StandingRule(
        "outside_scope",
        UNKNOWN,
        "It is in neither list, but the BMF held is not national and may not cover it",
        is_unlisted & ~covers,
        "Build the nation's BMF with `bmfkit run`, and check again.",
    ),
    StandingRule(
        "reinstated_not_listed",
        REVIEW,
        "It is in neither list, though it was reinstated",
        is_unlisted & fact("is_reinstated"),
        "Ask for the IRS's letter of reinstatement, and whether it still operates.",
    ),
    StandingRule(
        "not_listed",
        NOT_LISTED,
        "It is in neither list",
        is_unlisted,
        "That is not the same as ineligible: churches, governments and the smallest charities need not apply. "
        "Confirm the EIN, and ask what its exemption rests on.",
    ),
    StandingRule(
        "only_in_pub78",
        REVIEW,
        "Only Publication 78 has it, though a BMF at least as new covers its state",
        ~in_bmf & covers & fact("bmf_is_as_new"),
        "It may have just closed or lost its exemption. Ask for its current status.",
    ),
    StandingRule(
        "deductible_by_treaty",
        REVIEW,
        "It is not in Publication 78, and gifts are deductible by treaty",
        ~in_pub78 & (deductibility == 4),
        "Ask an adviser what the treaty allows.",
    ),
    StandingRule(
        "deductibility_not_stated",
        REVIEW,
        "It is not in Publication 78, and the BMF held lacks that field, as legacy files do",
        ~in_pub78 & deductibility.is_null(),
        "Ask for the IRS's determination letter.",
    ),
    StandingRule(
        "not_deductible",
        NOT_DEDUCTIBLE,
        "It is not in Publication 78, and the BMF does not say that gifts are deductible",
        ~in_pub78 & (deductibility != 1),
        "It is exempt, but do not treat a gift as deductible unless its letter from the IRS says so.",
    ),
    StandingRule(
        "group_subordinate",
        REVIEW,
        "It is not in Publication 78, and is a subordinate in a group exemption",
        ~in_pub78 & IS_CHAPTER,
        "Publication 78 leaves out subordinates. Confirm with the parent that its group ruling covers this one.",
    ),
    StandingRule(
        "deductible", GOOD, "Otherwise", pl.lit(True), "Gifts are deductible. Keep this record with the grant."
    ),
]
REMARKS = [
    Remark("matched_by_name", "The EIN was found from the name", fact("is_by_name")),
    Remark("ein_may_be_mistyped", "An EIN one slip away fits the name better", fact("suggested_ein").is_not_null()),
    Remark("in_neither_list", "The name disagrees, and neither list has the EIN", is_unlisted & ~fact("name_agrees")),
    Remark("open_revocation", "A revocation is open, whichever rule decided", is_open),
    Remark(
        "past_revocation", "It was revoked, and then reinstated or recognized again", ~is_open & fact("was_revoked")
    ),
    Remark("not_in_pub78", "The BMF lists it, and Publication 78 does not", in_bmf & ~in_pub78 & fact("has_pub78")),
    Remark("not_in_bmf", "Publication 78 lists it, and the BMF does not", in_pub78 & ~in_bmf & fact("has_bmf")),
    Remark("classes_differ", "One list has it as a private foundation, and the other does not", fact(CLASSES_DIFFER)),
    Remark("revocation_due", "`bmf_revocation_due` is filled", fact("due").is_not_null()),
]


#: Whatever the standing, it is news when one of these appears.
ALARMS = ["open_revocation", "in_neither_list"]


def deciding_rule() -> pl.Expr:
    """The number of the first rule that holds."""
    return pl.coalesce(pl.when(rule.holds).then(number) for number, rule in enumerate(RULES))


def of_rule(values: Sequence[str]) -> pl.Expr:
    """Given a value for each rule, that of the row's `rule`."""
    return fact("rule").replace_strict(dict(enumerate(values)), return_dtype=pl.String)


def reasons() -> pl.Expr:
    remarks = (pl.when(remark.holds).then(pl.lit(remark.code)) for remark in REMARKS)
    return pl.concat_list(of_rule([rule.code for rule in RULES]), *remarks).list.drop_nulls()
