"""The rules that decide a grantee's standing, and its class under section 509(a).

The first rule that holds decides. A grantee is good only by a rule that finds positive evidence, and the last rule
holds everything else for review. The rules read the columns of `find_doubts`, and the manual's tables are generated
from them.
"""

import datetime as dt
from typing import NamedTuple

import polars as pl

from bmfkit.grantees.facts import IS_TRUST
from bmfkit.grantees.identity import SAME_TOWN
from bmfkit.lookups import bundled
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.transforms.text import EDGE, any_of, first_true
from bmfkit.workspace.paths import REVOCATIONS

GOOD = "good"
NOT_DEDUCTIBLE = "not_deductible"
REVIEW = "review"
REVOKED = "revoked"
NOT_LISTED = "not_listed"
UNKNOWN = "unknown"

# Three codes of the lookup table grantee_class.
NOT_A_CHARITY = "none"
TRUST = "trust"
CLASS_UNSTATED = "09"
TYPED_SUPPORTING_CLASSES = ["21", "22", "23", "24"]

#: 501(c)(3), and the sections 501(e), (f), (k) and (n), whose organizations are treated as a 501(c)(3).
CHARITY_SUBSECTIONS = [3, 50, 60, 70, 71]
CHURCH = 10
PUBLIC_SAFETY_TESTING = 18

# What a person who confirms a row is confirming. {} is the EIN, so that an answer cannot pass to another EIN.
# Saved review sheets are compared with COVERAGE and UNLISTED word for word, so do not reword them.
IDENTITY = "that the EIN is the grantee's, or its fiscal sponsor's"
COVERAGE = "that a group exemption or its status as a church covers {}"
UNLISTED = "that {} is a church or a government"


class StandingRule(NamedTuple):
    code: str
    standing: str
    condition: str  # in words
    holds: pl.Expr
    advice: str
    settled_by: str | None = None  # what a person must confirm for the rule to be skipped, if that is possible


class Remark(NamedTuple):
    """A further reason to report, which does not change the standing."""

    code: str
    condition: str
    holds: pl.Expr


def _was_asked(question: pl.Expr | str) -> pl.Expr:
    """Test whether a confirmation answered the question. A line of a review sheet covers only what it asked."""
    questions = pl.col("questions")
    is_unlimited = questions.list.len() > questions.list.drop_nulls().list.len()
    return (is_unlimited | questions.list.join(" ").str.contains(question, literal=True)).fill_null(False)


def _has_donee_code(*codes: str) -> pl.Expr:
    return pl.col("pub78_donee_codes").str.contains(f"{EDGE}{any_of(codes)}{EDGE}").fill_null(False)


has_ein = pl.col("ein").is_not_null()
in_bmf = pl.col("in_bmf")
in_pub78 = pl.col("in_pub78")
is_unlisted = ~in_bmf & ~in_pub78
is_open = pl.col("is_open")  # the latest revocation has not been reversed
bmf_covers = pl.col("bmf_covers")
deductibility = pl.col("deductibility_code")
is_stated = deductibility.is_in([1, 2, 4]).fill_null(False)
is_charity = pl.col("subsection_code").is_in(CHARITY_SUBSECTIONS).fill_null(False)
is_other_kind = (pl.col("subsection_code") > 0).fill_null(False) & ~is_charity
has_conditions = _has_donee_code("EO", "LODGE", "FED")
# FORGN also marks organizations that are deductible only by treaty, and GROUP can mark any kind of parent.
pub78_shows_charity = _has_donee_code("PC", "POF", "PF", "SO", "SONFI", "SOUNK", "UNKWN") & ~_has_donee_code("FORGN")
# A confirmation from while it was listed says nothing about why it has left.
has_left_since_decision = pl.col("last_listed").is_not_null() & (pl.col("decided_on") < pl.col("left_on")).fill_null(
    True
)
may_be_covered = IS_CHAPTER | (pl.col("foundation_code") == CHURCH).fill_null(False)
#: Another EIN that fits the row better than its own does.
BETTER_EIN = pl.coalesce("suggested_ein", "rival_ein", "namesake_ein")
CONFIRM = "Confirm the EIN with the grantee."

RULES = [
    StandingRule(
        "rejected",
        UNKNOWN,
        "A reviewer has rejected this name and EIN",
        pl.col("is_rejected"),
        "Correct the row, or change the decision. A dated rejection is overruled only by a confirmation with a later "
        "date.",
    ),
    StandingRule(
        "revoked_ein_replaced",
        REVIEW,
        "The row's own EIN is revoked, and a decision replaces it although its line did not ask whose EIN it is",
        pl.col("replaced_is_revoked") & ~_was_asked(IDENTITY),
        "A decision cannot clear a revoked grantee. If you will pay a fiscal sponsor or a successor instead, put that "
        "organization's EIN in your list, and check again.",
    ),
    StandingRule(
        "ein_unclear",
        REVIEW,
        "The EIN cell contains digits, but is not a plain EIN",
        pl.col("is_unclear") & ~is_open,
        "Edit the cell so that it contains only the EIN.",
        IDENTITY,
    ),
    StandingRule(
        "revoked_by_name",
        REVIEW,
        "The row has no EIN, and a revoked organization has the same name and city",
        ~has_ein & (pl.col("namesake_list") == REVOCATIONS) & (pl.col("namesake_fit") == SAME_TOWN),
        "Ask the grantee for its EIN. Do not treat the grantee as exempt until you have checked that EIN.",
    ),
    StandingRule(
        "no_ein",
        UNKNOWN,
        "The row has no usable EIN, and its name has no confident match",
        ~has_ein & pl.col("has_bmf"),
        "Ask the grantee for its EIN.",
    ),
    StandingRule(
        "name_disagrees",
        REVIEW,
        "The row's name does not agree with any current or former name of the EIN",
        pl.col("name_disagrees"),
        "Confirm the EIN with the grantee. It may be mistyped, or belong to a parent or a fiscal sponsor.",
        IDENTITY,
    ),
    StandingRule(
        "revoked",
        REVOKED,
        "A revocation is in effect, and neither the BMF nor Publication 78 has listed the organization since the IRS "
        "posted the revocation",
        is_open & ~pl.col("is_listed_since") & bmf_covers,
        "Do not treat the organization as exempt unless it shows you a newer IRS determination letter.",
    ),
    StandingRule(
        "revoked_outside_scope",
        REVIEW,
        "A revocation is in effect, and your BMF does not cover the organization's state",
        is_open & ~pl.col("is_listed_since"),
        "The IRS may have recognized the organization again. Download the national BMF with `bmfkit run`, and check "
        "again.",
    ),
    StandingRule(
        "revoked_but_listed",
        REVIEW,
        "A revocation is in effect, but the BMF or Publication 78 still lists the organization",
        is_open,
        "The IRS lists conflict. Ask the grantee for its IRS reinstatement letter.",
    ),
    StandingRule(
        "no_date",
        UNKNOWN,
        "Each row is checked as of its own date, and this row has no readable date",
        ~pl.col("has_date"),
        "Enter the row's date in the form 2026-04-30.",
    ),
    StandingRule(
        "lists_not_current",
        UNKNOWN,
        "An IRS list is missing, failed its quality checks, or is more than 75 days old on the date of the check",
        ~pl.col("lists_are_current"),
        "Download the current lists with `bmfkit run --dataset all`, and check again.",
    ),
    StandingRule(
        "outside_scope",
        UNKNOWN,
        "The EIN is in neither the BMF nor Publication 78, but your BMF may not cover the organization's state",
        is_unlisted & ~bmf_covers,
        "Download the national BMF with `bmfkit run`, and check again.",
    ),
    StandingRule(
        "reinstated_not_listed",
        REVIEW,
        "The organization was reinstated, but is in neither the BMF nor Publication 78",
        is_unlisted & pl.col("is_reinstated"),
        "Ask the grantee for its IRS reinstatement letter, and ask whether it still operates.",
    ),
    StandingRule(
        "no_longer_listed",
        NOT_LISTED,
        "An earlier BMF listed the organization, but now neither the BMF nor Publication 78 does",
        is_unlisted & has_left_since_decision,
        "The organization may have closed, merged or lost its exemption. Ask the grantee for its current status.",
    ),
    StandingRule(
        "not_listed",
        NOT_LISTED,
        "The EIN is in neither the BMF nor Publication 78",
        is_unlisted,
        "The grantee may still be eligible, because churches, governments and the smallest charities do not have to "
        "apply to the IRS. Confirm the EIN, and ask the grantee why it is exempt.",
        UNLISTED,
    ),
    StandingRule(
        "only_in_pub78",
        REVIEW,
        "Publication 78 lists the organization, but a BMF that is at least as recent and covers its state does not",
        in_pub78 & ~in_bmf & bmf_covers & pl.col("bmf_is_as_new"),
        "The organization may have just closed or lost its exemption. Ask the grantee for its current status.",
    ),
    StandingRule(
        "better_match",
        REVIEW,
        "Another organization fits the row's name and location better or, for a row with no EIN, equally well",
        pl.coalesce("rival_ein", "namesake_ein").is_not_null(),
        CONFIRM,
        IDENTITY,
    ),
    StandingRule(
        "other_state",
        REVIEW,
        "The IRS lists the EIN in a different state than the row gives",
        pl.col("is_in_other_state"),
        CONFIRM,
        IDENTITY,
    ),
    StandingRule(
        "extra_words",
        REVIEW,
        "The row's name adds LLC or a distinctive word to the name that the IRS lists. For a row with no EIN, any "
        "added word counts",
        pl.col("has_extra_word"),
        "The grantee may be a related organization that has its own EIN. Confirm the EIN with the grantee.",
        IDENTITY,
    ),
    StandingRule(
        "state_needed",
        REVIEW,
        "The EIN was found by name, the row has no state, and your BMF is not national",
        pl.col("needs_state"),
        "The grantee may be an organization of the same name in another state. Add the state or the EIN to the row.",
        IDENTITY,
    ),
    StandingRule(
        "conditional_gifts",
        REVIEW,
        "The organization is not listed as a 501(c)(3), but it is in Publication 78 or the BMF says that gifts are "
        "deductible",
        has_conditions | (is_other_kind & (in_pub78 | (deductibility == 1))),
        "Gifts may be deductible only under certain conditions. For example, a gift to a lodge must be used for "
        "charity, and a gift to a cemetery must not be for a particular lot. The IRS's code may also be wrong. Ask "
        "the grantee for its IRS determination letter.",
    ),
    StandingRule(
        "deductible_by_treaty",
        REVIEW,
        "Gifts are deductible under a tax treaty, or Publication 78 marks the organization as foreign and the BMF "
        "does not say whether gifts are deductible",
        (deductibility == 4) | (_has_donee_code("FORGN") & ~is_stated),
        "Ask a tax adviser whether gifts are deductible, and what the treaty allows.",
    ),
    StandingRule(
        "lists_conflict",
        REVIEW,
        "The BMF says that gifts are not deductible, but Publication 78 lists the organization",
        in_pub78 & (deductibility == 2),
        "The IRS lists conflict. Ask the grantee for its IRS determination letter.",
    ),
    StandingRule(
        "nonexempt_trust",
        NOT_DEDUCTIBLE,
        "The organization is a trust under section 4947(a)",
        IS_TRUST,
        "Such a trust is not an exempt organization, although the private foundation rules can apply to it. Do not "
        "treat a gift as deductible.",
    ),
    StandingRule(
        "not_deductible",
        NOT_DEDUCTIBLE,
        "The BMF says that gifts are not deductible, or the organization is not a 501(c)(3) and the BMF does not say "
        "that gifts are deductible",
        (deductibility == 2) | (is_other_kind & deductibility.is_not_null()),
        "The organization is exempt, but do not treat a gift as deductible unless its IRS determination letter says "
        "so.",
    ),
    StandingRule(
        "public_safety_testing",
        REVIEW,
        "The organization tests for public safety, under section 509(a)(4)",
        pl.col("foundation_code") == PUBLIC_SAFETY_TESTING,
        "Gifts to such an organization are generally not deductible. Ask a tax adviser.",
    ),
    StandingRule(
        "parent_gone",
        REVIEW,
        "The organization is a subordinate in a group exemption, and its parent is revoked. The rule also applies if "
        "the parent has left the BMF and the subordinate is not in Publication 78",
        pl.col("parent_is_revoked") | (pl.col("parent_has_left") & ~in_pub78),
        "The group exemption may have ended. Ask the grantee for its own IRS determination letter.",
    ),
    StandingRule(
        "deductibility_not_stated",
        REVIEW,
        "The organization is not in Publication 78, and the BMF does not say whether gifts are deductible",
        in_bmf & ~in_pub78 & ~is_stated,
        "Churches and subordinates are often listed this way. Ask the grantee for its IRS determination letter or "
        "group exemption letter.",
        COVERAGE,
    ),
    StandingRule(
        "group_subordinate",
        REVIEW,
        "The organization is a subordinate in a group exemption, and is not in Publication 78",
        ~in_pub78 & IS_CHAPTER,
        "Publication 78 leaves out subordinates. Ask the parent to confirm that its group exemption covers the "
        "grantee.",
        COVERAGE,
    ),
    StandingRule(
        "expenditure_responsibility",
        REVIEW,
        "For your type of funder, the grant requires expenditure responsibility, or the grantee's class must be "
        "established first",
        pl.col("funder_has_duty"),
        "Before you pay, establish the grantee's class, and arrange expenditure responsibility if that class requires "
        "it.",
    ),
    StandingRule(
        "deductible",
        GOOD,
        "The organization is a 501(c)(3), and the BMF or Publication 78 says that gifts are deductible",
        (is_charity & ((deductibility == 1) | pub78_shows_charity | _has_donee_code("GROUP")))
        | (~in_bmf & pub78_shows_charity),
        "Gifts are deductible. Keep this record with the grant.",
    ),
    StandingRule(
        "confirmed",
        GOOD,
        "A reviewer has confirmed an unlisted church or government, or a 501(c)(3) that is a church or a subordinate",
        pl.col("is_confirmed") & (is_unlisted | (is_charity & may_be_covered)),
        "This result is based on the reviewer's decision, not on the IRS lists. Keep the reviewer's evidence with the "
        "grant.",
    ),
    StandingRule(
        "not_established",
        REVIEW,
        "No other rule applies, so the IRS lists do not show a 501(c)(3) whose gifts are deductible",
        pl.lit(True),
        "Ask the grantee for its IRS determination letter.",
    ),
]
REMARKS = [
    Remark("matched_by_name", "The EIN was found by name", pl.col("is_by_name")),
    Remark("by_decision", "A reviewer has confirmed this name and EIN", pl.col("is_confirmed")),
    Remark("decision_expired", "The decision about this name and EIN has expired", pl.col("is_expired")),
    Remark("former_name", "The row's name fits a former name of the EIN", pl.col("former_name").is_not_null()),
    Remark(
        "ein_may_be_mistyped",
        "An EIN that differs by one typo fits the name better",
        pl.col("suggested_ein").is_not_null(),
    ),
    Remark(
        "in_neither_list",
        "The name does not agree, and the EIN is in neither the BMF nor Publication 78",
        is_unlisted & pl.col("name_disagrees"),
    ),
    Remark("open_revocation", "The latest revocation has not been reversed", is_open),
    Remark(
        "past_revocation",
        "The organization was revoked, and later reinstated or recognized again",
        ~is_open & pl.col("was_revoked"),
    ),
    Remark(
        "revocation_in_later_list",
        "A later revocation list shows a revocation that had already been posted on the date of the check",
        pl.col("later_posting").is_not_null(),
    ),
    Remark("parent_revoked", "The parent's exemption is revoked", pl.col("parent_is_revoked")),
    Remark("parent_not_listed", "The parent is no longer in the BMF", pl.col("parent_has_left")),
    Remark(
        "not_in_pub78",
        "The organization is in the BMF, but not in Publication 78",
        in_bmf & ~in_pub78 & pl.col("has_pub78"),
    ),
    Remark(
        "not_in_bmf",
        "The organization is in Publication 78, but not in the BMF",
        in_pub78 & ~in_bmf & pl.col("has_bmf"),
    ),
    Remark(
        "classes_differ",
        "The BMF and Publication 78 disagree about its class, such as whether it is a private foundation",
        pl.col("classes_differ"),
    ),
    Remark(
        "revocation_due",
        "A third consecutive missed return, which ends the exemption, is past due or is due within six months",
        pl.col("due").is_not_null(),
    ),
]


def find_deciding_rule() -> pl.Expr:
    """Return the code of the first rule that holds and that no person's confirmation has settled."""
    conditions = {}
    for rule in RULES:
        conditions[rule.code] = rule.holds & ~_is_settled(rule.settled_by) if rule.settled_by else rule.holds
    return first_true(conditions)


def _is_settled(subject: str) -> pl.Expr:
    """Test whether a confirmation covers the subject."""
    if subject == IDENTITY:
        return pl.col("is_confirmed")
    return pl.col("is_confirmed") & _was_asked(pl.format(subject, "ein"))


def list_reasons() -> pl.Expr:
    """Return the code of the deciding `rule`, followed by the code of each remark that holds."""
    remarks = [pl.when(remark.holds).then(pl.lit(remark.code)) for remark in REMARKS]
    return pl.concat_list("rule", *remarks).list.drop_nulls()


def list_what_to_confirm(table: pl.DataFrame) -> pl.Expr:
    """Return, in words, everything that a confirmation of each row would settle."""
    confirmed = table.with_columns(
        is_confirmed=True, decided_on=dt.date.max, questions=pl.lit([None], pl.List(pl.String)), funder_has_duty=False
    )
    rule_if_confirmed = confirmed.select(find_deciding_rule()).to_series()
    can_be_cleared = pl.lit(rule_if_confirmed.is_in([rule.code for rule in RULES if rule.standing == GOOD]))

    def is_in_doubt(subject: str) -> pl.Expr:
        return pl.any_horizontal(rule.holds for rule in RULES if rule.settled_by == subject)

    clauses = [pl.when(is_in_doubt(IDENTITY) | ~has_ein | BETTER_EIN.is_not_null()).then(pl.lit(IDENTITY))]
    for subject in (COVERAGE, UNLISTED):
        clauses.append(pl.when(is_in_doubt(subject) & can_be_cleared).then(pl.format(subject, "ein")))
    return pl.concat_str(clauses, separator=", and ", ignore_nulls=True).replace("", None)


def find_class() -> dict[str, pl.Expr]:
    """Return the grantee's `class_code`, and whether the two lists disagree about it as `classes_differ`.

    The BMF's class is preferred, because Publication 78 may give only GROUP or FORGN in place of a class.
    """
    known_codes = bundled("grantee_class")["code"].to_list()
    unstated = pl.lit(CLASS_UNSTATED)
    foundation = pl.col("foundation_code").cast(pl.String).str.zfill(2)
    charity_class = pl.when(foundation.is_in(known_codes)).then(foundation).otherwise(unstated)
    bmf_class = pl.coalesce(
        pl.when(IS_TRUST).then(pl.lit(TRUST)),
        pl.when(is_other_kind).then(pl.lit(NOT_A_CHARITY)),
        pl.when(is_charity).then(charity_class),
    )
    pub78_class = pl.coalesce(
        pl.col("pub78_donee_codes").str.extract(f"{EDGE}{any_of(known_codes)}{EDGE}", 0),
        pl.when(_has_donee_code("EO", "LODGE")).then(pl.lit(NOT_A_CHARITY)),
        pl.when(pub78_shows_charity).then(unstated),
    )
    kinds_differ = look_up_class(bmf_class, "kind") != look_up_class(pub78_class, "kind")
    # These two classes put a duty on a funder. SOUNK says less than the BMF's type of supporting organization does.
    is_stricter = (pub78_class == "SONFI") | ((pub78_class == "SOUNK") & ~bmf_class.is_in(TYPED_SUPPORTING_CLASSES))
    hides_duty = is_stricter & ~has_duty(look_up_class(bmf_class, "foundation_giving")) & bmf_class.is_not_null()
    return {
        "class_code": pl.coalesce(bmf_class, pub78_class),
        "classes_differ": (kinds_differ | hides_duty).fill_null(False),
    }


def look_up_class(code: pl.Expr, column: str) -> pl.Expr:
    """Return one column of the lookup table grantee_class for a class code."""
    table = bundled("grantee_class")
    return code.replace_strict(table["code"], table[column], default=None, return_dtype=pl.String)


def has_duty(giving: pl.Expr) -> pl.Expr:
    """Test whether advice from grantee_class asks for expenditure responsibility, or for the class first."""
    return ~giving.str.starts_with("No ").fill_null(True)
