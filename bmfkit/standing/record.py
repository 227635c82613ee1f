"""The record of a check, to keep with a grant: a sheet for a list, and a page for one organization."""

import datetime as dt
from typing import Any

import polars as pl

from bmfkit import __version__
from bmfkit.standing.held import TITLES, Held
from bmfkit.standing.rules import GOOD, NOT_DEDUCTIBLE, REVOKED
from bmfkit.store.workspace import BMF

NOT_COVERED = (
    "Revocations announced only in the Internal Revenue Bulletin, sanctions lists, state registries, and anything "
    "since the lists' dates."
)
NO_ADVICE = (
    "It reports what the IRS's lists say. It is not legal advice, and claims compliance with no revenue procedure."
)
DEDUCTIBLE = {GOOD: "Yes", NOT_DEDUCTIBLE: "Not by these lists", REVOKED: "No: its exemption was revoked"}


def record_of(held: Held) -> dict[str, str]:
    """The time, each list's date and hash, and what the check does not cover."""
    lines = {
        "Checked at": f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S} UTC, by bmfkit {__version__}",
        "Day asked about": held.day.isoformat(),
    }
    caveats = held.caveats
    for name, manifest in held.lists.items():
        title = TITLES[name][0].upper() + TITLES[name][1:]
        if not manifest:
            lines[title] = "Missing"
            continue
        facts = [f"Revised {manifest.release_date}", f"vintage {manifest.vintage}", f"{manifest.rows:,} rows"]
        facts += [f"covering {manifest.scope}"] if name == BMF else []
        facts += ["a made-up sample"] if manifest.source.kind == "sample" else []
        facts += ["from a local file, dated by its month"] if manifest.source.kind == "local" else []
        facts += [f"passed only by accepting {', '.join(manifest.accepted)}"] if manifest.accepted else []
        facts += [held.faults[name].upper()] if name in held.faults else []
        lines |= {
            title: f"{'; '.join(facts)}. {caveats.get(name, '')}".rstrip(),
            f"{title}, SHA-256": manifest.source.sha256,
        }
    return lines | {"Not covered": NOT_COVERED, "This record": NO_ADVICE}


def record_sheet(held: Held) -> pl.DataFrame:
    return pl.DataFrame(list(record_of(held).items()), ["item", "value"], orient="row")


def page_of(held: Held, row: dict[str, Any]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(loader=PackageLoader("bmfkit.standing"), autoescape=True, undefined=StrictUndefined)
    deductible = DEDUCTIBLE.get(row["bmf_standing"], "Not established: see the explanation")
    return pages.get_template("check.html").render(row, deductible=deductible, record=record_of(held))
