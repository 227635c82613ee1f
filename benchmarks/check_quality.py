"""Measure how often `check` clears the wrong organization, and how often it holds an honest row.

    python benchmarks/check_quality.py [--tuning] [--root FOLDER]

Rows come from the held-out half of the EINs, or with --tuning from the other half. Needs BMFKIT_REAL_DATA. No current
Publication 78 is in that folder, so a stand-in lists the 501(c)(3)s that the BMF calls deductible and independent,
under the BMF's names, and the revocation list has one made-up row. Prints Markdown.
"""

import argparse
import random
import tempfile
import warnings
from pathlib import Path

import polars as pl
from labelled import half_of, real_data, typed_names

import bmfkit

SEED = 2026
DAY = "2026-04-30"
PAIRS = 1000
SUFFIXES = ["Action", "Action Fund", "Political Action Committee", "PAC", "LLC", "Holdings", "Consulting", "Advocacy"]
PLACE = {"street": "org_addr_street", "city": "org_addr_city", "state": "org_addr_state", "zip": "org_addr_zip5"}


def build_workspace(root: Path) -> None:
    for month in ("2020-06", "2025-03", "2026-04"):
        bmfkit.run(source=real_data() / "irs" / month, root=root, outputs="parquet", checkpoints=False)
    donees = bmfkit.load(root=root, subsection=3).filter(pl.col("affiliation_code") != 9, deductibility_code=1)
    code = pl.when(org_kind="private_foundation").then(pl.lit("PF")).otherwise(pl.lit("PC"))
    fields = pl.col("org_name_display", "org_addr_city", "org_addr_state").fill_null("")
    lines = donees.sort("ein").select(pl.concat_str("ein_raw", fields, pl.lit("United States"), code, separator="|"))
    revocation = "990000001|MADE-UP FUND||1 ELM ST|CASPER|WY|82601|US|03|15-JAN-2026|13-APR-2026|"
    for dataset, content in {"pub78": lines.to_series().to_list(), "revocations": [revocation]}.items():
        source = root / f"{dataset}.txt"
        source.write_text("\n".join([*content, ""]))
        bmfkit.run(2026, 4, source, root, dataset=dataset, accept="row_floor", outputs="parquet")


def some(table: pl.DataFrame) -> pl.DataFrame:
    return table.sort(table.columns).sample(min(PAIRS, table.height), seed=SEED)


def wrong_rows(bmf: pl.DataFrame, held_out: bool) -> dict[str, pl.DataFrame]:
    """Return rows that must not be cleared, by kind. Each EIN is that of a charity that is good when checked alone."""
    bmf = bmf.drop_nulls("org_addr_state")
    rows = bmf.select("subsection_code", "org_name_join", own_ein="ein", name="org_name_display", **PLACE)
    charities = bmf.filter(pl.col("affiliation_code") != 9, subsection_code=3, deductibility_code=1)
    charities = half_of(charities.select("ein", "org_name_join", name="org_name_display", **PLACE), held_out)
    columns = ["name", *PLACE, "ein"]

    others = charities.select("ein", "org_name_join", other_state="state").unique(
        "org_name_join", keep="first", maintain_order=True
    )
    namesakes = rows.join(others, "org_name_join").filter(pl.col("state") != pl.col("other_state"))
    sisters = charities.select("ein", "street", "zip", other_name="org_name_join").drop_nulls()
    relatives = rows.filter(pl.col("subsection_code").is_between(4, 7)).join(sisters, ["street", "zip"])
    relatives = relatives.filter(pl.col("org_name_join") != pl.col("other_name"))
    first_word = pl.col("org_name_join", "other_name").str.extract("^([^ ]+)")
    alike = relatives.with_columns(first_word.name.suffix("_start"))
    alike = alike.filter(pl.col("org_name_join_start") == pl.col("other_name_start"))

    chance = random.Random(SEED)
    extended = some(charities.select(columns))
    suffixes = pl.Series([chance.choice(SUFFIXES) for _ in range(extended.height)])
    extended = extended.with_columns(name=pl.col("name").str.replace(r",? Inc\.?$", "") + " " + suffixes)
    return {
        "A real organization, with the EIN of its namesake in another state": some(namesakes.select(columns)),
        "The same, with only its name and state": some(namesakes.select("name", "state", "ein")),
        "A 501(c)(4) to (7), with the EIN of a charity at its address": some(relatives.select(columns)),
        "The same, where the two names start alike": some(alike.select(columns)),
        "A charity's name and address, plus words such as Action or LLC, with no EIN": extended.drop("ein"),
        "The same, with the charity's EIN": extended,
    }


def share_good(rows: pl.DataFrame, root: Path) -> str:
    found = bmfkit.check(rows, as_of=DAY, root=root)
    reasons = found.filter(pl.col("bmf_standing") != "good")["bmf_reasons"].list.first().value_counts(sort=True)
    commonest = ", ".join(f"{reason} {count}" for reason, count in reasons.head(6).rows())
    return f"{rows.height:,} | {(found['bmf_standing'] == 'good').mean():.1%} | {commonest}"


def report_two_months(grantees: pl.DataFrame, root: Path) -> None:
    """Play a reviewer who confirms every row that a decision can settle, and count the rows that come back."""
    import openpyxl

    grantees.write_csv(root / "grantees.csv")
    decisions = None
    for month in ("first", "second"):
        output = root / f"{month}.xlsx"
        bmfkit.check(root / "grantees.csv", as_of=DAY, root=root, decisions=decisions, output=output)
        book = openpyxl.load_workbook(output)
        sheet = book["bmfkit review"]
        headings = [cell.value for cell in sheet[1]]
        waiting = [row for row in sheet.iter_rows(min_row=2) if row[headings.index("standing")].value]
        print(f"In the {month} month, {len(waiting)} of {grantees.height} grantees need a person.")
        for row in waiting:
            if not row[headings.index("you would confirm")].value.startswith("nothing"):
                row[headings.index("decision")].value = "confirmed"
                # The sheet leaves the EIN blank if another fits better. In this list, the row's own EIN is right.
                row[headings.index("ein")].value = row[headings.index("EIN in your list")].value
        book.save(decisions := root / f"{month} reviewed.xlsx")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--root", type=Path, help="Keep the workspace here, and reuse it if it is already built.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bmfkit.BmfWarning)
    with tempfile.TemporaryDirectory() as scratch:
        root = arguments.root or Path(scratch)
        if bmfkit.vintages(root).is_empty():
            build_workspace(root)
        honest = typed_names(not arguments.tuning).drop_nulls("answer").rename({"answer": "ein"})
        cases = wrong_rows(bmfkit.load(root=root), not arguments.tuning)
        cases["Real typed names, with the EINs that were given"] = honest.drop("source")
        cases["The same, without EINs"] = honest.drop("source", "ein")
        grantees = honest.filter(source="sched_i").drop("source")
        cases["Only grantees on Schedule I, with EINs"] = grantees
        cases["Only grantees on Schedule I, without EINs"] = grantees.drop("ein")
        print("| | Rows | Good | Commonest reasons for the rest |\n|---|--:|--:|---|")
        for title, rows in cases.items():
            print(f"| {title} | {share_good(rows, root)} |")
        others = (
            honest.filter(pl.col("source") != "sched_i").drop("source").unique("ein", keep="first", maintain_order=True)
        )
        four_hundred = pl.concat([grantees.unique(maintain_order=True), others.sample(400, seed=SEED)]).head(400)
        report_two_months(four_hundred, root)


if __name__ == "__main__":
    main()
