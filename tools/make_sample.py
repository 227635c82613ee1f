"""Write the made-up sample of each list. No organization in it exists, and the IRS issues no EIN that starts 07."""

import csv
import random
from bisect import bisect_right
from pathlib import Path

from bmfkit.core.layout import IRS_COLUMNS

FOLDER = Path(__file__).parent.parent / "bmfkit/datasets"
ROWS = 900
#: A place that is repeated is drawn more often.
PLACES = [
    *[("SEATTLE", "WA", "98104"), ("SPOKANE", "WA", "99201"), ("SEATTLE", "WA", "98122")] * 2,
    *[("PHILADELPHIA", "PA", "19104"), ("PITTSBURGH", "PA", "15213"), ("ERIE", "PA", "16501")] * 3,
    *[("PHOENIX", "AZ", "85009"), ("TUCSON", "AZ", "85701")] * 2,
    ("SANTA FE", "NM", "87501"),
    ("ALBUQUERQUE", "NM", "87102"),
    ("KEENE", "NH", "03431"),
    ("CASPER", "WY", "82601"),
]
STARTS = [
    "ALDER",
    "BRIAR",
    "CEDAR",
    "DUNE",
    "ELK",
    "FERN",
    "GULL",
    "HERON",
    "IVY",
    "LARK",
    "MOSS",
    "OTTER",
    "QUILL",
    "WREN",
]
ENDS = ["HOLLOW", "MERE", "WICK", "STEAD", "FORD", "GATE", "MOOR", "VALE"]
# Name, NTEE code, subsection, classification, foundation code, and typical revenue as a power of ten.
KINDS = [
    ("{} COMMUNITY THEATER INC", "A65", "03", "1200", "16", 5.2),
    ("FRIENDS OF THE {} MUSEUM", "A11", "03", "1000", "15", 4.7),
    ("{} YOUTH ORCHESTRA", "A69Z", "03", "2000", "15", 5.0),
    ("{} ELEMENTARY PTA", "B94", "03", "2000", "16", 4.3),
    ("{} COLLEGE", "B420", "03", "2000", "11", 7.3),
    ("{} LAND TRUST INC", "C34", "03", "1000", "15", 5.5),
    ("{} ANIMAL RESCUE", "D20", "03", "4000", "15", 4.9),
    ("{} MEMORIAL HOSPITAL", "E22", "03", "1000", "12", 7.7),
    ("ST MARYS FOOD BANK OF {}", "K31", "03", "1000", "15", 6.0),
    ("{} SENIOR HOUSING III INC", "L22", "03", "1000", "16", 5.8),
    ("{} VOLUNTEER FIRE COMPANY", "M24", "04", "3000", "00", 5.1),
    ("THE BOYS & GIRLS CLUB OF {} INC", "O23", "03", "1200", "15", 5.9),
    ("{} FAMILY FOUNDATION", "T22", "03", "1000", "04", 5.4),
    ("FIRST CHURCH OF {}", "X20", "03", "7000", "10", 0),
    ("{} CHAMBER OF COMMERCE", "S41", "06", "3000", "00", 5.0),
    ("{} CEMETERY ASSN", "", "13", "1000", "00", 4.0),
]
STREETS = [
    "PO BOX {}",
    "{} COURT STREET",
    "{} NORTH MAIN ST SUITE 200",
    "{} ISLAND VIEW DR",
    "{} ELM AVE",
    "RR 2 BOX {}",
]
#: The lower bound of each asset and income code.
BANDS = [1, 10_000, 25_000, 100_000, 500_000, 1_000_000, 5_000_000, 10_000_000, 50_000_000]


def organization(number: int, rng: random.Random) -> dict[str, object]:
    name, ntee, subsection, classification, foundation, size = rng.choice(KINDS)
    city, state, zip_code = rng.choice(PLACES)
    row: dict[str, object] = {
        "EIN": f"07{number:07}",
        "NAME": name.format(rng.choice(STARTS) + rng.choice(ENDS)),
        "ICO": rng.choice(["", "% PAT MCSAMPLE", "% JANE Q EXAMPLE CPA", "% TREASURER"]),
        "STREET": rng.choice(STREETS).format(rng.randrange(1, 4000)),
        "CITY": city,
        "STATE": state,
        "ZIP": f"{zip_code}-{rng.randrange(10_000):04}",
        "GROUP": "0000",
        "SUBSECTION": subsection,
        "AFFILIATION": 3,
        "CLASSIFICATION": classification,
        "RULING": f"{int(rng.triangular(1940, 2026, 2025))}{rng.randint(1, 12):02}",
        "DEDUCTIBILITY": 1 if subsection == "03" else 2,
        "FOUNDATION": foundation,
        "ACTIVITY": "001029000" if foundation == "10" else "000000000",
        "ORGANIZATION": 1,
        "STATUS": "01",
        "ASSET_CD": 0,
        "INCOME_CD": 0,
        "FILING_REQ_CD": "06",
        "PF_FILING_REQ_CD": int(foundation == "04"),
        "ACCT_PD": rng.choice(["12", "12", "06"]),
        "NTEE_CD": ntee,
    }
    if size:
        revenue = int(10 ** rng.gauss(size, 0.6))
        assets = int(revenue * rng.uniform(0.3, 4))
        income = int(revenue * rng.uniform(1, 1.3))
        row |= {
            "TAX_PERIOD": f"2024{row['ACCT_PD']}",
            "FILING_REQ_CD": "00" if foundation == "04" else "01",
            "ASSET_AMT": assets,
            "INCOME_AMT": income,
            "REVENUE_AMT": revenue,
            "ASSET_CD": bisect_right(BANDS, assets),
            "INCOME_CD": bisect_right(BANDS, income),
        }
    if number % 60 == 1:  # Organization 1 is the parent of a group exemption, and the others are its chapters.
        row |= {"NAME": "MADE-UP ORDER OF THE SAMPLE", "GROUP": "0928", "AFFILIATION": 6 if number == 1 else 9}
        row |= {"SORT_NAME": f"{number // 60} {city} LODGE" if number > 1 else ""}
    if number % 450 == 0:  # A foreign address.
        row |= {"STREET": "THE VALLEY", "CITY": "ANGUILLA", "STATE": "", "ZIP": "00000-0000"}
    return row


def donee(row: dict[str, object]) -> list[object]:
    """Return an organization's row in Publication 78."""
    if row["AFFILIATION"] == 6:
        code = "GROUP"
    elif row["FOUNDATION"] == "04":
        code = "PF"
    else:
        code = "PC"
    place = [str(row["CITY"]).title(), row["STATE"], "United States" if row["STATE"] else row["CITY"]]
    return [row["EIN"], str(row["NAME"]).title(), *place, code]


def revocation(row: dict[str, object], *dates: str) -> list[object]:
    fields = [row.get(name, "") for name in ("EIN", "NAME", "SORT_NAME", "STREET", "CITY", "STATE", "ZIP")]
    return [*fields, "US", row["SUBSECTION"], *dates]


def write_pipe_delimited(name: str, rows: list[list[object]]) -> None:
    lines = ("|".join(map(str, row)) for row in rows)
    (FOLDER / f"made_up_{name}.txt").write_text("\n".join(["", "", *lines, ""]))


if __name__ == "__main__":
    seeded = random.Random(0)
    listed = [organization(number, seeded) for number in range(1, ROWS + 1)]
    gone = [organization(number, seeded) for number in range(ROWS + 2, ROWS + 22)]
    with (FOLDER / "bmf/made_up_sample.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, IRS_COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(listed)

    donees = [donee(row) for row in listed if row["DEDUCTIBILITY"] == 1 and row["AFFILIATION"] != 9]
    write_pipe_delimited("pub78", donees)
    reinstated = [revocation(row, "15-MAY-2017", "14-AUG-2017", "15-MAY-2017") for row in listed[24::100]]
    revoked = [revocation(row, "15-NOV-2025", "09-MAR-2026", "") for row in [*listed[76::300], *gone]]
    write_pipe_delimited("revocations", reinstated + revoked)
