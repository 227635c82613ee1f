"""Made-up rows of the three IRS lists, for tests of `check`."""

import io
import zipfile
from pathlib import Path

import polars as pl
from factory import edit, organizations, write

import bmfkit

DAY = "2026-04-30"
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "DEDUCTIBILITY": "1", "TAX_PERIOD": "202412", "FILING_REQ_CD": "01"}


def ein(number):
    return f"07-{number:07}"


def charities(count=12):
    rows = edit(organizations(count), range(count), **CHARITY, PF_FILING_REQ_CD="0", ACCT_PD="12")
    return rows.with_columns(
        NAME=pl.Series(
            f"{word}{word}MERE RESCUE"
            for word in ["BA", "CO", "DU", "FE", "GI", "HO", "JA", "KE", "LO", "MU", "NA", "PI"][:count]
        )
    )


def donee(number, codes="PC", state="WY", name="Made-Up Fund", city="Casper"):
    return f"07{number:07}|{name}|{city}|{state}|United States|{codes}"


def revocation(
    number, revoked="15-MAY-2025", posted="11-AUG-2025", reinstated="", state="WY", name="GONE FUND ", city="CASPER"
):
    return f"07{number:07}|{name}||1 ELM ST|{city}|{state}|82601-0000|US|03|{revoked}|{posted}|{reinstated}"


def as_posted(lines):
    return "\r\n".join(["", "", *lines, "", ""]).encode()


def zipped(content, **options):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, **options) as archive:
        archive.writestr("data-download.txt", content)
    return packed.getvalue()


def build_list(dataset, lines, month="2026-04", **options):
    source = write(
        lines if isinstance(lines, bytes) else as_posted(lines), options.get("root", Path()) / f"{dataset}/{month}.txt"
    )
    return bmfkit.run(source=source, dataset=dataset, **{"accept": ["row_floor", "nation_shrinks"]} | options)


def bmf(changes, state="WY"):
    """Return a public charity in Casper for each EIN number, with the given fields changed."""
    usual = CHARITY | {
        "PF_FILING_REQ_CD": "0",
        "ACCT_PD": "12",
        "AFFILIATION": "3",
        "SORT_NAME": None,
        "CITY": "CASPER",
    }
    rows = []
    for number, fields in sorted(changes.items()):
        own = {"NAME": f"NUMBER {number} RESCUE", "STREET": f"{number} ELM ST"}
        rows.append(edit(organizations(1, state, number), [0], **usual | own | fields))
    return pl.concat(rows)


def build_month(root, month, rows, donees, revocations):
    accept = ["nation_shrinks", "state_shrinks", "lost_states", "reissue_shrinks"]
    bmfkit.run(source=write(rows, root / f"{month}.csv"), root=root, accept=accept, outputs="parquet")
    for dataset, lines in {"pub78": donees, "revocations": revocations}.items():
        build_list(dataset, lines, month, root=root, accept=["row_floor", *accept[:2]], outputs="parquet")
