"""Applying the rules to each grantee, explaining the result in words, and finding what has changed since a date."""

from typing import Literal

import polars as pl

from bmfkit.core.progress import Progress
from bmfkit.grantees.decisions import CONFIRMED
from bmfkit.grantees.facts import add_guessed_names, add_replaced_revocations, gather_facts
from bmfkit.grantees.identity import find_doubts
from bmfkit.grantees.irs_lists import IrsLists, capitalized
from bmfkit.grantees.rules import (
    CLASS_UNSTATED,
    GOOD,
    IDENTITY,
    NOT_A_CHARITY,
    NOT_DEDUCTIBLE,
    REVOKED,
    RULES,
    find_class,
    find_deciding_rule,
    has_duty,
    list_reasons,
    list_what_to_confirm,
    look_up_class,
)
from bmfkit.lists.roles import STANDING
from bmfkit.query.records import date_in_words, describe_revocation
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS

Funder = Literal["private_foundation", "daf"]

REASONS = "bmf_reasons"
EXPLANATION = "bmf_explanation"
CLASS = "bmf_grantee_class"
#: For each kind of funder, the column of the lookup table grantee_class that says what it must do.
GIVING = {"private_foundation": "foundation_giving", "daf": "daf_giving"}
ADDED_COLUMNS = (
    STANDING,
    REASONS,
    EXPLANATION,
    CLASS,
    "bmf_foundation_giving",
    "bmf_daf_giving",
    "bmf_revocation_due",
    "bmf_checked_ein",
    "bmf_checked_name",
)
#: The columns that `since` adds, by the column whose earlier value each holds.
PREVIOUS_COLUMNS = {STANDING: "bmf_previous_standing", CLASS: "bmf_previous_class"}


def decide_standings(irs: IrsLists, rows: pl.DataFrame, funder: Funder | None, progress: Progress) -> pl.DataFrame:
    """Add ADDED_COLUMNS, and the facts behind them, to the rows that `find_eins` returns."""
    table = find_doubts(irs, add_replaced_revocations(irs, gather_facts(irs, rows)), progress)
    table = add_guessed_names(irs, table).with_columns(**find_class())
    class_for_giving = pl.when("classes_differ").then(pl.lit(CLASS_UNSTATED)).otherwise("class_code")
    funder_has_duty = has_duty(look_up_class(class_for_giving, GIVING[funder])) if funder else pl.lit(False)
    table = table.with_columns(funder_has_duty=funder_has_duty).with_columns(rule=find_deciding_rule())
    standings = {rule.code: rule.standing for rule in RULES}
    table = table.with_columns(pl.col("rule").replace_strict(standings, return_dtype=pl.String).alias(STANDING))

    # No class is given for an EIN that may be another organization's, and no advice while the standing is in doubt.
    is_revoked = pl.col(STANDING) == REVOKED
    is_ein_doubtful = pl.col("rule").is_in(["rejected", *(rule.code for rule in RULES if rule.settled_by == IDENTITY)])
    is_certain = pl.col(STANDING).is_in([GOOD, NOT_DEDUCTIBLE]) | (pl.col("rule") == "expenditure_responsibility")
    advised_class = pl.when(is_revoked).then(pl.lit(NOT_A_CHARITY)).when(is_certain).then(class_for_giving)
    added = table.lazy().with_columns(
        bmf_reasons=list_reasons(),
        bmf_explanation=_explain(irs),
        bmf_grantee_class=look_up_class(pl.when(~is_revoked & ~is_ein_doubtful).then("class_code"), "class"),
        bmf_foundation_giving=look_up_class(advised_class, "foundation_giving"),
        bmf_daf_giving=look_up_class(advised_class, "daf_giving"),
        bmf_revocation_due="due",
        bmf_checked_ein="ein",
        bmf_checked_name="listed_name",
        to_confirm=list_what_to_confirm(table),
    )
    return added.collect()


def keep_changes(irs: IrsLists, before: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
    """Keep the rows whose standing or whose organization's facts have changed, and say which facts.

    Facts are compared whatever the standing, because a row that stays under review can still become dangerous.
    They are the facts of the EIN that the row had before, even if its name has stopped matching that EIN.
    """
    followed = gather_facts(irs, before.select("row", "ein", "state", day=now["day"])).with_columns(**find_class())

    def was(column: str) -> pl.Expr:
        return pl.lit(before[column])

    def became(column: str) -> pl.Expr:
        return pl.col(column) & ~was(column)

    def changed(column: str) -> pl.Expr:
        return pl.col(column).ne_missing(was(column))

    facts = {
        "it has left the BMF": was("in_bmf") & ~pl.col("in_bmf") & pl.col("bmf_covers"),
        "it has left Publication 78": was("in_pub78") & ~pl.col("in_pub78"),
        "a revocation has been posted": became("is_open") | (changed("posting_date") & pl.col("was_revoked")),
        "its class has changed": changed("class_code") & pl.col("class_code").is_not_null() | changed("classes_differ"),
        "its deductibility has changed": pl.col("deductibility_code") != was("deductibility_code"),
        "its parent has been revoked": became("parent_is_revoked"),
        "its parent has left the BMF": became("parent_has_left"),
        "a third missed return is approaching or past due": changed("due") & pl.col("due").is_not_null(),
    }
    clauses = [pl.when(holds).then(pl.lit(words)) for words, holds in facts.items()]
    news = followed.select(pl.concat_str(clauses, separator=", and ", ignore_nulls=True)).to_series()
    table = now.with_columns(was(name).alias(previous) for name, previous in PREVIOUS_COLUMNS.items())
    table = table.with_columns(news=news, is_changed=changed(STANDING) | changed(CLASS) | changed("ein"))
    summary = _say("What changed: {}.", "news", when=pl.col("news") != "")
    moved = _say("The row used to match the EIN {}, and no longer does.", was("ein"), when=changed("ein"))
    explanation = pl.concat_str(summary, moved, EXPLANATION, separator=" ", ignore_nulls=True)
    table = table.with_columns(explanation.alias(EXPLANATION))
    return table.filter(pl.col("is_changed") | (pl.col("news") != ""))


def _say(template: str, *values: pl.Expr | str, when: pl.Expr | bool = True) -> pl.Expr:
    """Return a sentence, or null if `when` does not hold or one of the values is null."""
    return pl.when(when).then(pl.format(template, *values) if values else pl.lit(template))


def _explain(irs: IrsLists) -> pl.Expr:
    """Explain whose EIN it is, what each list says, and what to do next."""
    due_words = pl.when(pl.col("due") < pl.col("day")).then(pl.lit("was")).otherwise(pl.lit("is"))
    parent_fate = (
        pl.when("parent_is_revoked")
        .then(pl.lit(", whose exemption is revoked"))
        .when("parent_has_left")
        .then(pl.lit(", which has left the BMF"))
        .otherwise(pl.lit(""))
    )
    advice = pl.col("rule").replace_strict({rule.code: rule.advice for rule in RULES}, return_dtype=pl.String)
    rules_about_exemption = [rule.code for rule in RULES if rule.settled_by not in (None, IDENTITY)]
    sentences = [
        *_explain_identity(),
        *(_say("{}.", finding, when=pl.col("ein").is_not_null()) for finding in _quote_lists(irs)),
        _say("It was last listed in the BMF of {}.", "last_listed"),
        _say(
            "A later list shows a revocation that was posted on {}.",
            date_in_words(pl.col("later_posting")),
            when=pl.col("later_posting").is_not_null(),
        ),
        _say(
            "The BMF and Publication 78 disagree about its class.",
            when=pl.col("classes_differ"),
        ),
        _say("Its parent is {} ({}){}.", "org_parent_name", "parent_ein", parent_fate),
        _say(
            "Your BMF does not name its parent.",
            when=(pl.col("rule") == "group_subordinate") & pl.col("parent_ein").is_null(),
        ),
        *_name_other_candidates(),
        _cite_decision(),
        _say(
            "The organization may have left the BMF after that decision, "
            "so only a confirmation with a decided_on of {} or later can clear it.",
            "left_on",
            when=pl.col("is_confirmed") & (pl.col("rule") == "no_longer_listed"),
        ),
        _say(
            "That confirmation did not cover why this EIN is exempt, so the row needs another decision.",
            when=pl.col("is_confirmed") & pl.col("rule").is_in(rules_about_exemption),
        ),
        _say("A confirmation cannot override a revocation.", when=pl.col("is_confirmed") & pl.col("is_open")),
        _say(
            "The confirmations of this name give different EINs, and their dates do not show which is the latest.",
            when=pl.col("has_rival_decisions"),
        ),
        _say(
            "Nobody can be cleared: on {}, {}. {}",
            date_in_words(pl.col("day")),
            pl.lit(irs.describe_faults()),
            pl.lit(irs.suggest_fix()),
            when=pl.col("rule") == "lists_not_current",
        ),
        pl.when(pl.col("rule") != "lists_not_current").then(advice),  # the sentence above has more specific advice
        _say(
            "According to the BMF, the organization's third consecutive unfiled return {} due on {}. "
            "Missing that return ends the exemption, so ask the grantee whether it has filed.",
            due_words,
            date_in_words(pl.col("due")),
            when=pl.col("due").is_not_null(),
        ),
    ]
    return pl.concat_str(sentences, separator=" ", ignore_nulls=True)


def _explain_identity() -> list[pl.Expr]:
    search = pl.coalesce(
        _say("the EIN that `match` found for it was cleared", when=pl.col("was_cleared")),
        _say("it has no name", when=pl.col("name").is_null()),
        _say(
            "its name has no confident match in the BMF. The closest candidate is {}, {} ({})",
            "guessed_name",
            "best_ein",
            "match_reason",
        ),
        _say("its name was not found in the BMF ({})", "match_reason"),
        pl.lit("the workspace has no BMF in which to look up its name"),
    )
    owner = pl.concat_str(
        pl.col("listed_name") + (" (" + pl.col("dba_name") + ")").fill_null(""),
        pl.col("listed_city").str.to_titlecase(),
        "listed_state",
        separator=", ",
        ignore_nulls=True,
    )
    return [
        _say("The EIN cell says {}.", pl.col("typed_ein").str.head(60), when=pl.col("is_unclear")),
        _say("The row has no usable EIN, and {}.", search, when=pl.col("ein").is_null()),
        _say(
            "The name cell is blank, so no name was compared with the EIN.",
            when=pl.col("lacks_name") & pl.col("ein").is_not_null(),
        ),
        _say(
            "A reviewer changed the row's EIN from {} to {}.",
            "given_ein",
            "ein",
            when=pl.col("given_ein") != pl.col("ein"),
        ),
        _say("The exemption of the row's own EIN, {}, is revoked.", "given_ein", when=pl.col("replaced_is_revoked")),
        _say("The EIN {} was found by name ({}).", "ein", "match_reason", when=pl.col("is_by_name")),
        _say("The EIN belongs to {}.", owner, when=pl.col("listed_name").is_not_null()),
        _say("It was formerly named {}.", "former_name"),
    ]


def _name_other_candidates() -> list[pl.Expr]:
    """Name the other organizations that the row may mean. These come after the sentences that call the EIN "it"."""
    namesake_list = pl.col("namesake_list").replace(
        {BMF: "The BMF", REVOCATIONS: "The revocation list", PUB78: "Publication 78"}
    )
    is_unconfirmed = ~pl.col("is_confirmed")
    return [
        _say("The row's state is {}, not {}.", "given_state", "listed_state", when=pl.col("is_in_other_state")),
        _say("The row's name fits the EIN {}, which differs by one typo.", "suggested_ein", when=is_unconfirmed),
        _say(
            "The row fits the EIN {} better ({}).",
            "rival_ein",
            "match_reason",
            when=is_unconfirmed & pl.col("rival_ein").ne_missing(pl.col("suggested_ein")),
        ),
        _say(
            "{} has an organization of the same name in {}, with the EIN {}.",
            namesake_list,
            "namesake_place",
            "namesake_ein",
            when=is_unconfirmed,
        ),
    ]


def _cite_decision() -> pl.Expr:
    expiry = pl.when("is_expired").then(pl.lit(", but that decision expired on ")).otherwise(pl.lit(", until "))
    subject = pl.when(decision=CONFIRMED).then(pl.lit("The grantee's EIN was ")).otherwise(pl.lit("The grantee was "))
    citation = pl.concat_str(
        subject + pl.col("decision"),
        " by " + pl.col("decided_by"),
        " on " + pl.col("decided_on").cast(pl.String),
        " (" + pl.col("note") + ")",
        expiry + pl.col("expires").cast(pl.String),
        ignore_nulls=True,
    )
    return _say("{}.", citation, when=pl.col("decision").is_not_null())


def _quote_lists(irs: IrsLists) -> list[pl.Expr]:
    """Say what each list in the workspace shows, as a sentence without its period."""
    clauses = []
    if bmf := irs.newest(BMF):
        titles = {position: capitalized(release.title) for position, release in enumerate(irs.used[BMF])}
        title = pl.col("bmf_position").replace_strict(titles, default=capitalized(bmf.title), return_dtype=pl.String)
        gifts = {1: "deductible", 2: "not deductible", 4: "deductible by treaty"}
        as_listed = pl.format(
            " lists it under {}, with gifts {}",
            pl.col("exempt_organization_type").fill_null("no known subsection"),
            pl.col("deductibility_code").replace_strict(gifts, default="of unstated deductibility"),
        )
        scope = "" if irs.scope.national else f", which covers only {irs.scope},"
        clauses.append(title + pl.when("in_bmf").then(as_listed).otherwise(pl.lit(f"{scope} does not list it")))
    if pub78 := irs.newest(PUB78):
        as_listed = " lists it as " + pl.col("pub78_donee_codes").fill_null("a donee")
        clauses.append(pub78.title + pl.when("in_pub78").then(as_listed).otherwise(pl.lit(" does not list it")))
    if revocations := irs.newest(REVOCATIONS):
        finding = (" shows it as " + describe_revocation()).fill_null(" has no revocation for it")
        clauses.append(capitalized(revocations.title) + finding)
    return clauses
