"""Measure how well `match` finds real typed names, and how well `enrich` catches a mistyped EIN.

    python benchmarks/match_quality.py            the held-out half
    python benchmarks/match_quality.py --tuning   the other half, which fit_matching.py learns from

Needs BMFKIT_REAL_DATA. A match for an organization that is not listed counts against precision. Prints Markdown.
"""

import sys
import tempfile
import warnings

import polars as pl
from labelled import disturbed_chapters, real_data, typed_names, without

import bmfkit

SEED = 2026
answer = pl.col("answer")


def scores(rows: pl.DataFrame) -> str:
    """Return the cells of one row of the Markdown table."""
    is_right = pl.col("bmf_ein") == answer
    is_matched = pl.col("bmf_match") == "matched"
    figures = rows.select(
        rows=pl.len(),
        matched=is_matched.sum(),
        precision=is_right.sum() / is_matched.sum(),
        recall=is_right.sum() / answer.count(),
        offered=pl.col("bmf_candidates").list.contains(answer).sum() / answer.count(),
        review=(pl.col("bmf_match") == "review").mean(),
    ).fill_nan(None)
    count, matched, *shares = figures.row(0)
    percentages = ["" if share is None else f"{share:.1%}" for share in shares]
    return " | ".join([f"{count:,}", f"{matched:,}", *percentages])


def report(title: str, rows: pl.DataFrame, root: str, *, by_source: bool = False) -> None:
    found = bmfkit.match(rows, root=root)
    print(f"| **{title}** | {scores(found)} |")
    if by_source:
        for (source,), group in found.sort("source").group_by("source", maintain_order=True):
            print(f"| {source} | {scores(group)} |")


def report_limits(rows: pl.DataFrame, root: str) -> None:
    """Count what no matcher could fix: labels that contradict an obvious match, and states that the vintage lacks."""
    found = bmfkit.match(rows, root=root)
    wrong = found.filter(pl.col("bmf_ein").ne_missing(answer), bmf_match="matched")
    is_plain = pl.col("bmf_reason").is_in(["same name, same address", "same name, same town"])
    plain = found.filter(is_plain).height
    wrong_plain = wrong.filter(is_plain).height
    print(f"\nWrong matches: {wrong.height}. With the same name and town: {wrong_plain}, of {plain:,} such matches.")
    pairs = found.drop_nulls("answer")
    outside = pairs.filter(pl.col("bmf_reason").str.contains("does not cover"))
    print(f"Pairs typed with a state that the vintage lacks: {outside.height} of {pairs.height:,}.")


def report_swaps(pairs: pl.DataFrame, root: str) -> None:
    """Enrich each name with its correct EIN, and then with every swap of two adjacent digits."""
    true = bmfkit.enrich(pairs.select("name", ein=answer), root=root, columns="ein")
    print(f"\nTrue pairs doubted: {(~true['bmf_name_agrees']).sum():,} of {true.height:,}.")
    digits = answer.str.replace("-", "")
    swapped = pl.concat(
        pairs.select("name", "answer", ein=digits.str.replace(f"^(.{{{at}}})(.)(.)", "$1$3$2")) for at in range(8)
    )
    found = bmfkit.enrich(swapped.filter(pl.col("ein") != digits), "ein", root=root, columns="ein")
    others = found.filter(bmf_match="matched")
    print(f"Swaps: {found.height:,}. Another organization's EIN: {others.height:,}", end="; ")
    print(f"caught: {(~others['bmf_name_agrees']).sum():,}.")
    offers = found.drop_nulls("bmf_suggested_ein")
    right = offers.filter(bmf_suggested_ein=answer)
    print(f"An EIN was offered for {offers.height:,}, and the right one for {right.height:,}.")


def main() -> None:
    warnings.simplefilter("ignore", bmfkit.BmfWarning)
    held_out = "--tuning" not in sys.argv
    names = typed_names(held_out)
    with tempfile.TemporaryDirectory() as root:
        bmfkit.run(source=real_data() / "irs/2026-04", root=root, outputs="parquet")
        print("| | Rows | Matched | Precision | Recall | Among the candidates | For review |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        report("As typed", names, root, by_source=True)
        report("With only the state", without(names, "street", "city", "zip"), root)
        report("With no place", without(names, "street", "city", "state", "zip"), root)
        report("Disturbed chapters", disturbed_chapters(bmfkit.load(root=root), held_out, SEED), root, by_source=True)
        report_limits(names, root)
        report_swaps(names.drop_nulls("answer"), root)


if __name__ == "__main__":
    main()
