"""The rules that decide a grantee's standing, and its class under section 509(a).

The first rule that holds decides the standing. The rules read the columns that `gather_facts` returns, and the tables
in the manual are generated from them.
"""

from typing import NamedTuple

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.transforms.text import EDGE, any_of, first_true

GOOD = "good"
NOT_DEDUCTIBLE = "not_deductible"
REVIEW = "review"
REVOKED = "revoked"
NOT_LISTED = "not_listed"
UNKNOWN = "unknown"

# Two codes of the lookup table grantee_class.
NOT_A_CHARITY = "none"
CLASS_UNSTATED = "09"


class StandingRule(NamedTuple):
    code: str
    standing: str
    condition: str  # in words
    holds: pl.Expr
    advice: str


class Remark(NamedTuple):
    """A further reason to report, which does not change the standing."""

    code: str
    condition: str
    holds: pl.Expr


in_bmf = pl.col("in_bmf")
in_pub78 = pl.col("in_pub78")
is_unlisted = ~in_bmf & ~in_pub78
is_open = pl.col("is_open")  # the latest revocation has not been reversed
bmf_covers = pl.col("bmf_covers")
deductibility = pl.col("deductibility_code")

RULES = [
    StandingRule(
        "no_ein",
        UNKNOWN,
        "There is no usable EIN, and no sure match by name",
        pl.col("ein").is_null(),
        "Ask the organization for its EIN.",
    ),
    StandingRule(
        "name_disagrees",
        REVIEW,
        "The name on the row does not agree with the EIN's",
        ~pl.col("name_agrees"),
        "Confirm the EIN: it may be mistyped, or be a parent's or a sponsor's.",
    ),
    StandingRule(
        "revoked",
        REVOKED,
        "A revocation is open, and neither the BMF nor Publication 78 lists it since the posting",
        is_open & ~pl.col("is_listed_since") & bmf_covers,
        "Do not treat it as exempt, unless it shows a newer letter from the IRS.",
    ),
    StandingRule(
        "revoked_outside_scope",
        REVIEW,
        "The same, but the BMF held does not cover its state",
        is_open & ~pl.col("is_listed_since"),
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
        ~pl.col("lists_are_sound"),
        "",  # the advice depends on which list is at fault
    ),
    StandingRule(
        "outside_scope",
        UNKNOWN,
        "It is in neither list, but the BMF held is not national and may not cover it",
        is_unlisted & ~bmf_covers,
        "Build the nation's BMF with `bmfkit run`, and check again.",
    ),
    StandingRule(
        "reinstated_not_listed",
        REVIEW,
        "It is in neither list, though it was reinstated",
        is_unlisted & pl.col("is_reinstated"),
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
        ~in_bmf & bmf_covers & pl.col("bmf_is_as_new"),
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
    Remark("matched_by_name", "The EIN was found from the name", pl.col("is_by_name")),
    Remark("ein_may_be_mistyped", "An EIN one slip away fits the name better", pl.col("suggested_ein").is_not_null()),
    Remark("in_neither_list", "The name disagrees, and neither list has the EIN", is_unlisted & ~pl.col("name_agrees")),
    Remark("open_revocation", "A revocation is open, whichever rule decided", is_open),
    Remark(
        "past_revocation", "It was revoked, and then reinstated or recognized again", ~is_open & pl.col("was_revoked")
    ),
    Remark("not_in_pub78", "The BMF lists it, and Publication 78 does not", in_bmf & ~in_pub78 & pl.col("has_pub78")),
    Remark("not_in_bmf", "Publication 78 lists it, and the BMF does not", in_pub78 & ~in_bmf & pl.col("has_bmf")),
    Remark(
        "classes_differ", "One list has it as a private foundation, and the other does not", pl.col("classes_differ")
    ),
    Remark("revocation_due", "`bmf_revocation_due` is filled", pl.col("due").is_not_null()),
]
#: `since` reports a row when one of these remarks appears, even if the standing has not changed.
ALARMS = ["open_revocation", "in_neither_list"]


def find_deciding_rule() -> pl.Expr:
    """Return the code of the first rule that holds."""
    return first_true({rule.code: rule.holds for rule in RULES})


def list_reasons() -> pl.Expr:
    """Return the code of the deciding `rule`, followed by the code of each remark that holds."""
    remarks = [pl.when(remark.holds).then(pl.lit(remark.code)) for remark in REMARKS]
    return pl.concat_list("rule", *remarks).list.drop_nulls()


def find_class() -> dict[str, pl.Expr]:
    """Return the grantee's `class_code`, and whether the two lists disagree about it as `classes_differ`.

    The BMF's class is preferred, because Publication 78 may give only GROUP or FORGN in place of a class.
    """
    known_codes = bundled("grantee_class")["code"].to_list()
    unstated = pl.lit(CLASS_UNSTATED)
    foundation = pl.col("foundation_code").cast(pl.String).str.zfill(2)
    charity_class = pl.when(foundation.is_in(known_codes)).then(foundation).otherwise(unstated)
    bmf_class = pl.when(pl.col("subsection_code") != 3).then(pl.lit(NOT_A_CHARITY)).when(in_bmf).then(charity_class)
    pub78_class = pl.col("pub78_donee_codes").str.extract(f"{EDGE}{any_of(known_codes)}{EDGE}", 0)
    return {
        "class_code": pl.coalesce(bmf_class, pub78_class, pl.when(in_pub78).then(unstated)),
        "classes_differ": (look_up_class(bmf_class, "kind") != look_up_class(pub78_class, "kind")).fill_null(False),
    }


def look_up_class(code: pl.Expr, column: str) -> pl.Expr:
    """Return one column of the lookup table grantee_class for a class code."""
    table = bundled("grantee_class")
    return code.replace_strict(table["code"], table[column], default=None, return_dtype=pl.String)
