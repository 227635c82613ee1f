"""The words of a profile: its headlines, and each section's title, rounded table and caveats.

The page, the terminal's text and the workbook's notes are all written from one `Sheet`.
"""

import datetime as dt
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from bmfkit.core.wording import counted
from bmfkit.factsheet.rounding import MISSING, dollars, number, percent, rate, signed
from bmfkit.factsheet.subject import BANDS, KINDS, area_names, has_every_state, in_words, state_name
from bmfkit.factsheet.tables import DOMINANT_SHARE, IS_SMALL, RANKINGS, SMALL_POPULATION, Figures
from bmfkit.query.bands import AGES, SIZES
from bmfkit.query.geography import POPULATION_YEAR

COUNTIES_SHOWN = 12
UNKNOWN_KIND = "Unknown"
GROUP_RETURN = 3  # a filing_requirement_code


class Headline(NamedTuple):
    label: str
    value: str
    detail: str


@dataclass
class Section:
    """A table as it is printed, with its caveats. A chart of the same name stands beside it."""

    name: str
    title: str
    subtitle: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str]
    other_rows: list[list[str]] = field(default_factory=list)  # shown only on request


@dataclass
class Sheet:
    title: str
    selection: str  # the filters that the title does not mention
    month: str
    alerts: list[str]  # what a reader must know before using any figure
    subtitle: str = "Tax-exempt organizations on the IRS's list, by their mailing address"
    headlines: list[Headline] = field(default_factory=list)
    dominance: list[str] = field(default_factory=list)  # the organizations that have a large share of a headline
    notes: list[str] = field(default_factory=list)
    sections: dict[str, Section] = field(default_factory=dict)

    @property
    def introduction(self) -> list[str]:
        """The lines that come before any figure."""
        return list(filter(None, [f"{self.title}, {self.month}", self.selection, self.subtitle, *self.alerts]))


def write_sheet(figures: Figures, is_made_up: bool, own_title: str | None) -> Sheet:
    """Put a profile's figures into words."""
    conditions = [f"whose {condition}" for condition in figures.subject.conditions]
    selection = f"Only organizations {in_words(conditions)}" if conditions else ""
    if own_title:
        selection = ". ".join(filter(None, [figures.subject.title, selection]))
    month = f"{_first_day(figures.manifest.release):%B %Y}"
    sheet = Sheet(own_title or figures.subject.title, selection, month, _alerts(figures, is_made_up))
    if not figures.totals["count"]:
        sheet.alerts.insert(0, "No organization matches these filters.")
        return sheet

    sheet.headlines = _headlines(figures)
    sheet.dominance = _dominance(figures)
    sheet.notes = _headline_notes(figures)
    sections = [_county(figures), _field(figures), _size(figures), _kind(figures), _age(figures)]
    sections += [_largest(figures, name) for name in RANKINGS]
    sections.append(_trend(figures))
    sheet.sections = {section.name: section for section in sections if section}
    return sheet


def _alerts(figures: Figures, is_made_up: bool) -> list[str]:
    manifest = figures.manifest
    alerts = []
    if is_made_up:
        alerts.append("This is made-up sample data. Its organizations do not exist.")
    if not manifest.is_trusted:
        alerts.append("This month's data did not pass its quality checks, so any figure here may be wrong.")
    if manifest.scope.only_charities:
        alerts.append("This month's data lists only 501(c)(3) organizations.")
    if not has_every_state(manifest.scope) and not figures.subject.areas and len(manifest.scope.areas) > 1:
        alerts.append(f"This data does not cover the nation. It covers {in_words(area_names(manifest.scope.areas))}.")
    # A warning speaks of a table's rows, which a reader of the sheet never sees.
    return alerts + [re.sub(f" row(s?) of {manifest.vintage}", r" organization\1", each) for each in figures.warnings]


# The headline figures


def _headlines(figures: Figures) -> list[Headline]:
    totals = figures.totals
    headlines = [Headline("Organizations", number(totals["count"]), _change_over_time(figures))]
    if totals.get("per_10000") is not None:
        people = f"Among {totals['population']:,} residents"
        headlines.append(Headline("Per 10,000 people", rate(totals["per_10000"], totals["count"]), people))
    for amount, label in (("revenue", "Annual revenue"), ("assets", "Assets")):
        reporting = totals[f"with_{amount}"]
        total = totals[f"total_{amount}"]
        if total is None:
            detail = f"Only {reporting:,} reported this, too few to total" if reporting else "None reported this"
        else:
            detail = f"From the {reporting:,} ({percent(reporting / totals['count'])}) that reported"
        headlines.append(Headline(label, dollars(total), detail))
    return headlines


def _change_over_time(figures: Figures) -> str:
    if not figures.months:
        return "Recognized by the IRS"
    first, last = figures.tables["trend"]["count"].gather([0, -1])
    since = f"since {_first_day(figures.months[0].release):%B %Y}"
    if first == last:
        return f"Unchanged {since}"
    return f"{'Up' if last > first else 'Down'} {abs(last - first):,} {since}"


def _dominance(figures: Figures) -> list[str]:
    """Name the addresses and the organizations that have a large share of a headline total."""
    shares: dict[tuple[str, ...], list[str]] = {}  # by their names, because they often lead in both amounts
    others: dict[tuple[str, ...], list[str]] = {}
    for amount, leaders in figures.leaders.items():
        names = tuple(map(_name, leaders.iter_rows(named=True)))
        total = figures.totals[f"total_{amount}"]
        rest = total - int(leaders[amount].sum())  # negative if the others lost money
        share = percent(1 - rest / total) if rest > 0 else "all"
        shares.setdefault(names, []).append(f"{share} of the {amount}")
        has_other_reports = figures.totals[f"with_{amount}"] > leaders.height
        others.setdefault(names, []).append(f"{dollars(rest)} in {amount}" if has_other_reports else f"no {amount}")
    sentences = [_crowded_address(each) for each in figures.crowded_addresses if _inflates_total(each, figures)]
    for names in shares:
        have = "alone has" if len(names) == 1 else "together have"
        sentences.append(
            f"{in_words(names)} {have} {in_words(shares[names])}. The others reported {in_words(others[names])}."
        )
    if "assets" in figures.leaders:
        for leader in figures.leaders["assets"].filter(income=0).iter_rows(named=True):
            sentences.append(f"{_name(leader)} reports no receipts, so check its assets against its return.")
    return sentences


def _headline_notes(figures: Figures) -> list[str]:
    totals = figures.totals
    notes = []
    if figures.abroad and figures.abroad["count"]:
        abroad = f"{counted(figures.abroad['count'], 'organization')} in other countries"
        amounts = {name: figures.abroad[f"total_{name}"] for name in ("revenue", "assets")}
        if money := [f"{dollars(total)} in {name}" for name, total in amounts.items() if total]:
            abroad += f", with {in_words(money)}"
        notes.append(f"The totals include {abroad}.")
    if totals.get("per_10000") is None:
        notes.append(f"There is no rate, because there is no population estimate for this place in {_year(figures)}.")
    else:
        if abs(totals["count"] * 10_000 / totals["population"] - totals["per_10000"]) > 0.05:
            notes.append("The rate leaves out the organizations in places whose residents are not counted.")
        if figures.state_rate:
            notes.append(f"The rate for all of {state_name(figures.subject.areas[0])} is {figures.state_rate:,.1f}.")
    notes.append(
        "Amounts are from each organization's latest return, so they mix tax years. "
        "The IRS gives none for most churches and small organizations, and no revenue for private foundations."
    )
    return notes


# The sections


def _county(figures: Figures) -> Section | None:
    counties = figures.tables["county"].drop_nulls("county_fips")
    rated = counties_with_rates(counties)
    has_rates = not rated.is_empty()
    shown = rated if has_rates else counties.filter(pl.col("count") > 0)
    if shown.is_empty():
        return None
    name = pl.col("county") if shown["state"].n_unique() == 1 else pl.format("{}, {}", "county", "state")
    headings = ["County", "Organizations"]
    rows = [[county, number(count)] for county, count in shown.select(name, "count").rows()]
    subtitle = "Organizations by county"
    if has_rates:
        subtitle += f", with the Census Bureau's {POPULATION_YEAR} populations"
        headings.append("Per 10,000 people")
        for row, per_10000, count in zip(rows, rated["per_10000"], rated["count"], strict=True):
            row.append(rate(per_10000, count))

    notes = ["An organization is counted in the main county of its mailing ZIP code, wherever it works."]
    if elsewhere := figures.totals["count"] - int(shown["count"].sum()):
        notes[0] += f" {counted(elsewhere, 'address is', 'addresses are')} elsewhere or could not be placed."
    if rated.height > 1 and (small := rated.filter(IS_SMALL).height):
        notes.append(
            f"{counted(small, 'county has', 'counties have')} fewer than {SMALL_POPULATION:,} residents, where a few "
            "organizations swing the rate. Such counties do not set the color scale."
        )
    notes += [_crowded_address(each) for each in figures.crowded_addresses if not _inflates_total(each, figures)]
    if "city" in figures.tables:  # a table of one county would only repeat the headline
        subtitle = "Organizations by the city in their mailing address"
        headings = ["City", "Organizations"]
        rows = [
            [(city or MISSING).title(), number(count)] for city, count in figures.tables["city"]["city", "count"].rows()
        ]
    if len(rows) > COUNTIES_SHOWN:
        subtitle += f". The table has the {COUNTIES_SHOWN} with the most organizations."
    return Section("county", "Where they are", subtitle, headings, rows[:COUNTIES_SHOWN], notes, rows[COUNTIES_SHOWN:])


def _inflates_total(address: dict[str, Any], figures: Figures) -> bool:
    return bool(address["at_address"] >= DOMINANT_SHARE * figures.totals["count"])


def _crowded_address(address: dict[str, Any]) -> str:
    return (
        f"{address['at_address']:,} organizations share one mailing address, {address['street']}, and many of them may "
        f"work elsewhere. They are {percent(address['at_address'] / address['count'])} of those counted here in "
        f"{address['county_name']}, {address['state']}."
    )


def counties_with_rates(counties: pl.DataFrame) -> pl.DataFrame:
    """Keep the counties of the profile's place. The others have a stray address or two, and no rate."""
    if "per_10000" not in counties:
        return counties.clear()
    return counties.drop_nulls("per_10000").filter(pl.sum("count") > 0)


def _field(figures: Figures) -> Section | None:
    table = figures.tables["field"]
    if "subsector" in figures.filters and table.height == 1:
        return None  # one bar would only repeat the headline
    columns = table.select("subsector_estimated_label", "filed", "estimated", "count", "share")
    rows = [[label, *map(number, counts), percent(share)] for label, *counts, share in columns.rows()]
    notes = []
    if estimated := int(table["estimated"].sum()):
        notes.append(
            f"The IRS gives no usable field for {_part(estimated, figures)}. Their fields are estimated from their "
            "names and other codes, which works better for totals than for any one organization."
        )
    headings = ["Field", "Filed", "Estimated", "Total", "Share"]
    return Section("field", "What they do", "Organizations by field (NTEE subsector)", headings, rows, notes)


def _size(figures: Figures) -> Section:
    notes = []
    if unreported := _count_of(figures, "size", SIZES.unknown):
        notes.append(f"The IRS gives no amounts for {_part(unreported, figures)}.")
        if figures.form_990n_filers:
            notes[0] += (
                f" It lists {figures.form_990n_filers:,} of them as filers of Form 990-N, which is for receipts "
                "of up to $50,000, so small organizations are more common than the first band shows."
            )
        if _count_of(figures, "kind", "public_charity"):
            notes[0] += " Churches need not file at all."
    for leader in figures.size_leaders:
        notes.append(
            f"{_name(leader)} alone has {dollars(leader['assets'])} of the {dollars(leader['total_assets'])} in assets "
            f"in the band {leader['size']}."
        )
    return _breakdown(figures, "size", "How large they are", "Organizations by annual gross receipts", notes)


def _kind(figures: Figures) -> Section | None:
    if figures.tables["kind"].height < 2:
        return None
    notes = ["Churches need not apply to the IRS, so many are missing from the public charities."]
    if others := _count_of(figures, "kind", "other_exempt"):
        notes.append(
            f"The total includes {_part(others, figures)} exempt under sections other than 501(c)(3), such as those "
            "for civic leagues, unions, trade associations and clubs."
        )
    return _breakdown(figures, "kind", "What kind they are", "Organizations by tax status", notes)


def _age(figures: Figures) -> Section:
    notes = ["An organization can be much older than its ruling."]
    if unknown := _count_of(figures, "age", AGES.unknown):
        notes[0] += (
            f" The age of {_part(unknown, figures)} is unknown: a chapter carries the ruling date of its whole group, "
            "and some records have no date."
        )
    return _breakdown(figures, "age", "How old they are", "Organizations by years since the IRS's ruling", notes)


def _breakdown(figures: Figures, name: str, title: str, subtitle: str, notes: list[str]) -> Section:
    rows = []
    for label, (count, assets) in groups_of(figures, name).items():
        rows.append([label, number(count), percent(count / figures.totals["count"]), dollars(assets)])
    return Section(name, title, subtitle, [name.capitalize(), "Organizations", "Share", "Assets"], rows, notes)


def groups_of(figures: Figures, name: str) -> dict[str, tuple[int, int | None]]:
    """Return the count and the assets of each size, kind or age, by its label."""
    groups: dict[str, tuple[int, int | None]] = {}
    if name in BANDS and name not in figures.filters:  # an empty band keeps its place on the scale
        groups = {band.label: (0, None) for band in BANDS[name].bands}
    for value, count, assets in figures.tables[name].select(name, "count", "total_assets").rows():
        groups[KINDS.get(value, value or UNKNOWN_KIND)] = (count, assets)
    return groups


def _largest(figures: Figures, name: str) -> Section | None:
    if name not in figures.tables:
        return None
    kind, amount = RANKINGS[name]
    table = figures.tables[name]
    has_one_state = table["org_addr_state"].n_unique() == 1
    rows = []
    for row in table.iter_rows(named=True):
        place = [
            (row["org_addr_city"] or row["org_addr_country"] or "").title(),
            None if has_one_state else row["org_addr_state"],
        ]
        rows.append([_name(row), ", ".join(filter(None, place)), str(row["tax_year"] or MISSING), dollars(row[amount])])

    notes = []
    group = figures.tables["kind"].filter(kind=kind).row(0, named=True)
    total = group[f"total_{amount}"]
    listed_total = int(table[amount].sum())
    if total and table.height > 1 and listed_total < total:
        notes.append(
            f"These {table.height} have {percent(listed_total / total)} of the {dollars(total)} in {amount} "
            f"that {group[f'with_{amount}']:,} {KINDS[kind].lower()} reported."
        )
        if table[amount][0] >= DOMINANT_SHARE * total:
            notes[0] += f" The largest alone has {percent(table[amount][0] / total)}."
    if groups := [_name(row) for row in table.filter(filing_requirement_code=GROUP_RETURN).iter_rows(named=True)]:
        notes.append(f"A group return covers many organizations, which can be elsewhere: {in_words(groups)}.")
    if kind == "private_foundation":
        notes.append("A foundation's address can be that of its bank or trustee, and it can make grants anywhere.")
    headings = ["Name", "City", "Tax year", amount.capitalize()]
    return Section(name, f"Largest {KINDS[kind].lower()}", f"By {amount} on the latest return", headings, rows, notes)


def _trend(figures: Figures) -> Section | None:
    if not figures.months:
        return None
    releases = {each.vintage: f"{_first_day(each.release):%b %Y}" for each in figures.months}
    notes = ["An organization that closes usually stays listed until it has missed three years of returns."]
    if "entries_and_exits" in figures.tables:
        notes[0] = f"Entries and exits include moves, and entries include reinstatements. {notes[0]}"
        headings = ["Period", "Entries", "Exits", "Net", "At end"]
        rows = []
        for year in figures.tables["entries_and_exits"].iter_rows(named=True):
            period = f"{releases[year['start_vintage']]} to {releases[year['end_vintage']]}"
            # Both months cover the place, so a change of coverage is an address that the IRS filed somewhere else.
            entries = year["births"] + year["returns"] + year["moved_in"] + max(year["coverage_change"], 0)
            exits = entries - year["net"]
            rows.append([period, number(entries), number(exits), signed(year["net"]), number(year["end"])])
    else:
        headings = ["Release", "Organizations"]
        rows = [[releases[name], number(count)] for name, count in figures.tables["trend"]["vintage", "count"].rows()]

    if not figures.is_whole_place:
        notes.append("An organization also enters or exits when a change to its record makes it pass or fail a filter.")
    if figures.other_months:
        skipped = counted(len(figures.other_months), "earlier release is", "earlier releases are")
        notes.append(f"{skipped} left out, because the places or details covered were not the same.")
    subtitle = f"Organizations listed in {len(figures.months)} of the IRS's releases"
    return Section("trend", "How the number has changed", subtitle, headings, rows, notes)


def _count_of(figures: Figures, name: str, value: str) -> int:
    return int(figures.tables[name].filter(pl.col(name) == value)["count"].sum())


def _part(count: int, figures: Figures) -> str:
    return f"{counted(count, 'organization')} ({percent(count / figures.totals['count'])})"


def _name(row: dict[str, Any]) -> str:
    return str(row["org_name_display"] or row["ein"])


def _year(figures: Figures) -> str:
    return figures.manifest.release[:4]


def _first_day(month: str) -> dt.date:
    return dt.date.fromisoformat(f"{month}-01")
