"""Each row's standing, with its reasons in codes and in words."""

import polars as pl

from bmfkit.grantees.facts import IrsLists, facts_of
from bmfkit.grantees.rules import (
    CLASSES_DIFFER,
    NO_CHARITY,
    REVOKED,
    RULES,
    UNSTATED,
    class_codes,
    deciding_rule,
    of_class,
    of_rule,
    reasons,
)
from bmfkit.lists.headings import STANDING
from bmfkit.query.records import in_words, revocation_story
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS

REASONS, CLASS, DUE = "bmf_reasons", "bmf_grantee_class", "bmf_revocation_due"
ADDED = (
    *(STANDING, REASONS, "bmf_explanation", CLASS, "bmf_foundation_giving", "bmf_daf_giving", DUE),
    *("bmf_checked_ein", "bmf_checked_name"),
)
fact = pl.col


def verdicts(held: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    """The ADDED columns, for rows as `identified` gives them."""
    table = _judged(held, rows)
    subordinates = table.filter(code="group_subordinate").drop_nulls("parent_ein")
    parents = subordinates.clear(subordinates["parent_ein"].n_unique()).select(rows.columns)
    parents = parents.with_columns(ein=subordinates["parent_ein"].unique(), is_by_name=False, is_vouched_for=False)
    standings = (
        _judged(held, parents).select("ein", STANDING) if parents.height else table.select("ein", STANDING).clear()
    )
    parent = fact("parent_ein").replace_strict(*standings, default=None, return_dtype=pl.String)

    # A class is not given for an EIN that may be someone else's, nor from a list that a revocation has overtaken.
    is_revoked, is_in_doubt = fact(STANDING) == REVOKED, fact("code") == "name_disagrees"
    code = pl.when(~is_revoked & ~is_in_doubt).then("class_code")
    is_disputed = fact(CLASSES_DIFFER) & ~is_in_doubt & ~fact("is_open")
    duty = (
        pl.when(is_revoked)
        .then(pl.lit(NO_CHARITY))
        .when(is_disputed)
        .then(pl.lit(UNSTATED))
        .when(~fact("is_open"))
        .then(code)
    )
    columns = (
        *(fact(STANDING), reasons(), _explanation(held, parent), of_class(code, "class")),
        *(
            of_class(duty, "foundation_giving"),
            of_class(duty, "daf_giving"),
            fact("due"),
            fact("ein"),
            fact("listed_name"),
        ),
    )
    return table.lazy().select(**dict(zip(ADDED, columns, strict=True))).collect()


def _judged(held: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    table = facts_of(held, rows).with_columns(
        rule=deciding_rule(),
        was_revoked=fact("is_reinstated").is_not_null(),
        **{f"has_{name}": pl.lit(bool(manifest)) for name, manifest in held.lists.items()},
        **class_codes(),
    )
    standing = of_rule([rule.standing for rule in RULES]).alias(STANDING)
    return table.with_columns(standing, code=of_rule([rule.code for rule in RULES]))


def _say(template: str, *values: pl.Expr | str, when: pl.Expr) -> pl.Expr:
    return pl.when(when).then(pl.format(template, *values) if values else pl.lit(template))


def _explanation(held: IrsLists, parent_standing: pl.Expr) -> pl.Expr:
    """Whose it is, what each list says, and what to do next."""
    has_ein, code = fact("ein").is_not_null(), fact("code")
    lists = pl.concat_str(_what_lists_say(held), separator="; ", ignore_nulls=True)
    town = pl.coalesce("org_addr_city", "pub78_city", "revoked_city").str.to_titlecase()
    state = pl.coalesce("org_addr_state", "pub78_state", "revoked_state")
    whose = pl.concat_str(
        fact("listed_name") + (" (" + fact("dba_name") + ")").fill_null(""),
        town,
        state,
        separator=", ",
        ignore_nulls=True,
    )
    due_words = pl.when(fact("due") < held.day).then(pl.lit("was")).otherwise(pl.lit("is"))
    advice = [rule.advice or f"Nobody can be cleared: {held.complaint}. {held.remedy}" for rule in RULES]
    sentences = [
        _say("The row has no usable EIN, and {}.", "identity", when=~has_ein),
        _say("The EIN {} was found from the name ({}).", "ein", "identity", when=fact("is_by_name")),
        _say("The EIN is that of {}.", whose, when=fact("listed_name").is_not_null()),
        _say("The name fits {}, which is one slip away.", "suggested_ein", when=has_ein),
        _say("{}{}.", lists.str.head(1).str.to_uppercase(), lists.str.slice(1), when=has_ein & (lists != "")),
        _say("The lists differ on whether it is a private foundation.", when=fact(CLASSES_DIFFER)),
        _say(
            "Its parent is {} ({}), whose standing is {}.",
            "org_parent_name",
            "parent_ein",
            parent_standing,
            when=has_ein,
        ),
        _say(
            "The BMF held does not name its parent.", when=(code == "group_subordinate") & fact("parent_ein").is_null()
        ),
        of_rule(advice),
        _say(
            "By that BMF, a third missed return {} due on {}, which ends the exemption: ask whether it has filed.",
            due_words,
            in_words(fact("due")),
            when=fact("due").is_not_null(),
        ),
    ]
    return pl.concat_str(sentences, separator=" ", ignore_nulls=True)


def _what_lists_say(held: IrsLists) -> list[pl.Expr]:
    bmf, gifts = held.lists[BMF], {1: "deductible", 2: "not deductible", 4: "deductible by treaty"}
    scope = f", which covers only {bmf.scope}," if bmf and not bmf.scope.national else ""
    as_listed = pl.format(
        " lists it under {}, with gifts {}",
        fact("exempt_organization_type").fill_null("no known subsection"),
        fact("deductibility_code").replace_strict(gifts, default="of unstated deductibility"),
    )
    said = {
        BMF: pl.when("in_bmf").then(as_listed).otherwise(pl.lit(f"{scope} does not list it")),
        PUB78: pl.when("in_pub78")
        .then(" lists it as " + fact("pub78_donee_codes").fill_null("a donee"))
        .otherwise(pl.lit(" does not list it")),
        REVOCATIONS: (" has it " + revocation_story()).fill_null(" has no revocation for it"),
    }
    return [pl.when(pl.lit(bool(held.lists[name]))).then(held.title_of(name) + words) for name, words in said.items()]
