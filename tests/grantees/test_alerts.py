"""`since` follows each organization, and compares its facts whatever its standing."""

import datetime as dt

import polars as pl
import pytest
from made_up_lists import DAY, bmf, build_list, build_month, donee, ein, revocation

import bmfkit

pytestmark = pytest.mark.slow

MARCH = {
    1: {"NAME": "STEADY FUND"},
    2: {"NAME": "PELLWORTH YOUTH THEATRE"},
    3: {"NAME": "PELLWORTH YOUTH THEATRE", "CITY": "MILLS", "ZIP": "82644-0000"},
    4: {"NAME": "SPONSOR OF SMALL THINGS"},
    5: {"NAME": "NATIONAL LANTERN SOCIETY", "GROUP": "1234", "AFFILIATION": "6"},
    6: {"NAME": "CASPER LANTERNS", "GROUP": "1234", "AFFILIATION": "9"},
}
APRIL = {number: MARCH[number] for number in (1, 3, 6)} | {4: MARCH[4] | {"FOUNDATION": "04"}}


@pytest.mark.parametrize("since", ["previous", "2026-03-31"])
def test_a_change_is_reported_though_the_standing_could_stay_the_same(root, since):
    build_month(root, "2026-03", bmf(MARCH), [donee(1)], [revocation(20)])
    build_month(
        root, "2026-04", bmf(APRIL), [donee(1), donee(9)], [revocation(5, "15-JAN-2026", "13-APR-2026"), revocation(20)]
    )
    rows = pl.DataFrame(
        {
            "EIN": [ein(1), None, ein(4), ein(6)],
            "Name": ["Steady Fund", "Pellworth Youth Theatre", "Garden Project", "Casper Lanterns"],
            "City": "Casper",
            "State": "WY",
        }
    )
    found = bmfkit.check(rows, as_of=DAY, since=since)
    assert found.select("bmf_checked_ein", "bmf_previous_standing", "bmf_standing").rows() == [
        (None, "good", "unknown"),
        (ein(4), "review", "review"),
        (ein(6), "review", "review"),
    ]
    assert found["bmf_standing"][0] == bmfkit.check(rows, as_of=DAY)["bmf_standing"][1]
    assert f"The row used to match the EIN {ein(2)}" in found["bmf_explanation"][0]
    for explanation, news in zip(
        found["bmf_explanation"],
        ["it has left the BMF", "its class has changed", "its parent has been revoked"],
        strict=True,
    ):
        assert explanation.startswith(f"What changed: {news}")


@pytest.mark.filterwarnings("ignore:This uses .* reissue")
def test_a_local_reissue_is_dated_by_its_arrival_and_hides_no_change(root):
    build_month(root, "2026-03", bmf(MARCH), [donee(1)], [revocation(20)])
    build_month(root, "2026-04", bmf(MARCH), [donee(1), donee(9)], [revocation(20), revocation(21)])
    assert bmfkit.check(ein(1), as_of=DAY, since="2026-04-20").is_empty()

    # The reissue adds a revocation that is posted before the date asked about.
    build_list("revocations", [revocation(1, "15-JAN-2026", "13-APR-2026"), revocation(20), revocation(21)], root=root)
    assert dt.date.today() > dt.date(2026, 4, 20)
    found = bmfkit.check(ein(1), as_of=DAY, since="2026-04-20")
    assert found.select("bmf_previous_standing", "bmf_standing").rows() == [("good", "review")]
