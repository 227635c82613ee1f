"""Applying the rules to each grantee, and explaining the result in words."""

import polars as pl

from bmfkit.grantees.facts import IrsLists, gather_facts
from bmfkit.grantees.rules import (
    CLASS_UNSTATED,
    NOT_A_CHARITY,
    REVOKED,
    RULES,
    find_class,
    find_deciding_rule,
    list_reasons,
    look_up_class,
)
from bmfkit.lists.headings import STANDING
from bmfkit.query.records import date_in_words, describe_revocation
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS

REASONS = "bmf_reasons"
CLASS = "bmf_grantee_class"
DUE = "bmf_revocation_due"
ADDED_COLUMNS = (
    STANDING,
    REASONS,
    "bmf_explanation",
    CLASS,
    "bmf_foundation_giving",
    "bmf_daf_giving",
    DUE,
    "bmf_checked_ein",
    "bmf_checked_name",
)


def decide_standings(irs: IrsLists, grantees: pl.DataFrame) -> pl.DataFrame:
    """Return ADDED_COLUMNS for the rows that `identify_grantees` returns."""
    table = _apply_rules(irs, grantees)
    subordinates = table.filter(rule="group_subordinate")
    parent_standings = _decide_parents(irs, grantees, subordinates["parent_ein"].drop_nulls().unique())
    parent_standing = pl.col("parent_ein").replace_strict(parent_standings, default=None, return_dtype=pl.String)

    # No class is given for an EIN that may be another organization's, or from a list that predates a revocation.
    is_revoked = pl.col(STANDING) == REVOKED
    is_ein_doubtful = pl.col("rule") == "name_disagrees"
    class_code = pl.when(~is_revoked & ~is_ein_doubtful).then("class_code")
    is_disputed = pl.col("classes_differ") & ~is_ein_doubtful & ~pl.col("is_open")
    class_for_giving = (
        pl.when(is_revoked)
        .then(pl.lit(NOT_A_CHARITY))
        .when(is_disputed)
        .then(pl.lit(CLASS_UNSTATED))
        .when(~pl.col("is_open"))
        .then(class_code)
    )
    added = table.lazy().with_columns(
        bmf_reasons=list_reasons(),
        bmf_explanation=_explain(irs, parent_standing),
        bmf_grantee_class=look_up_class(class_code, "class"),
        bmf_foundation_giving=look_up_class(class_for_giving, "foundation_giving"),
        bmf_daf_giving=look_up_class(class_for_giving, "daf_giving"),
        bmf_revocation_due="due",
        bmf_checked_ein="ein",
        bmf_checked_name="listed_name",
    )
    return added.select(ADDED_COLUMNS).collect()


def _apply_rules(irs: IrsLists, grantees: pl.DataFrame) -> pl.DataFrame:
    table = gather_facts(irs, grantees).with_columns(rule=find_deciding_rule(), **find_class())
    standings = {rule.code: rule.standing for rule in RULES}
    return table.with_columns(pl.col("rule").replace_strict(standings, return_dtype=pl.String).alias(STANDING))


def _decide_parents(irs: IrsLists, grantees: pl.DataFrame, parent_eins: pl.Series) -> dict[str, str]:
    """Map the EIN of each parent organization to its own standing."""
    if parent_eins.is_empty():
        return {}
    parents = grantees.clear(len(parent_eins)).with_columns(ein=parent_eins, is_by_name=False, is_vouched_for=False)
    return dict(_apply_rules(irs, parents).select("ein", STANDING).rows())


def _say(template: str, *values: pl.Expr | str, when: pl.Expr) -> pl.Expr:
    """Return a sentence, or null if `when` does not hold or one of the values is null."""
    return pl.when(when).then(pl.format(template, *values) if values else pl.lit(template))


def _explain(irs: IrsLists, parent_standing: pl.Expr) -> pl.Expr:
    """Explain whose EIN it is, what each list says, and what to do next."""
    has_ein = pl.col("ein").is_not_null()
    is_subordinate = pl.col("rule") == "group_subordinate"
    lists = pl.concat_str(_quote_lists(irs), separator="; ", ignore_nulls=True)
    town = pl.coalesce("org_addr_city", "pub78_city", "revoked_city").str.to_titlecase()
    state = pl.coalesce("org_addr_state", "pub78_state", "revoked_state")
    owner = pl.concat_str(
        pl.col("listed_name") + (" (" + pl.col("dba_name") + ")").fill_null(""),
        town,
        state,
        separator=", ",
        ignore_nulls=True,
    )
    due_words = pl.when(pl.col("due") < irs.day).then(pl.lit("was")).otherwise(pl.lit("is"))
    advice_on_lists = f"Nobody can be cleared: {irs.describe_faults()}. {irs.suggest_fix()}"
    advice = {rule.code: rule.advice or advice_on_lists for rule in RULES}
    sentences = [
        _say("The row has no usable EIN, and {}.", "identity", when=~has_ein),
        _say("The EIN {} was found from the name ({}).", "ein", "identity", when=pl.col("is_by_name")),
        _say("The EIN is that of {}.", owner, when=pl.col("listed_name").is_not_null()),
        _say("The name fits {}, which is one slip away.", "suggested_ein", when=has_ein),
        _say("{}{}.", lists.str.head(1).str.to_uppercase(), lists.str.slice(1), when=has_ein & (lists != "")),
        _say("The lists differ on whether it is a private foundation.", when=pl.col("classes_differ")),
        _say(
            "Its parent is {} ({}), whose standing is {}.",
            "org_parent_name",
            "parent_ein",
            parent_standing,
            when=has_ein,
        ),
        _say("The BMF held does not name its parent.", when=is_subordinate & pl.col("parent_ein").is_null()),
        pl.col("rule").replace_strict(advice, return_dtype=pl.String),
        _say(
            "By that BMF, a third missed return {} due on {}, which ends the exemption: ask whether it has filed.",
            due_words,
            date_in_words(pl.col("due")),
            when=pl.col("due").is_not_null(),
        ),
    ]
    return pl.concat_str(sentences, separator=" ", ignore_nulls=True)


def _quote_lists(irs: IrsLists) -> list[pl.Expr]:
    """Return a clause for each list, which is null if the workspace lacks that list."""
    bmf = irs.lists[BMF]
    gifts = {1: "deductible", 2: "not deductible", 4: "deductible by treaty"}
    scope = f", which covers only {bmf.scope}," if bmf and not bmf.scope.national else ""
    as_listed = pl.format(
        " lists it under {}, with gifts {}",
        pl.col("exempt_organization_type").fill_null("no known subsection"),
        pl.col("deductibility_code").replace_strict(gifts, default="of unstated deductibility"),
    )
    clauses = {
        BMF: pl.when("in_bmf").then(as_listed).otherwise(pl.lit(f"{scope} does not list it")),
        PUB78: pl.when("in_pub78")
        .then(" lists it as " + pl.col("pub78_donee_codes").fill_null("a donee"))
        .otherwise(pl.lit(" does not list it")),
        REVOCATIONS: (" has it " + describe_revocation()).fill_null(" has no revocation for it"),
    }
    return [pl.when(pl.lit(bool(irs.lists[name]))).then(irs.title_of(name) + words) for name, words in clauses.items()]
