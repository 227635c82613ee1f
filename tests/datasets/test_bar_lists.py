"""Building Publication 78 and the revocation list."""

import datetime as dt

import pytest
from made_up_lists import as_posted, build_list, charities, donee, ein, revocation, zipped
from servers import Irs, serving

import bmfkit


class TestBuildingTheLists:
    @pytest.mark.slow
    def test_all_are_fetched_and_one_failure_stops_no_other(self, root, cli):
        date = "Mon, 13 Apr 2026 04:00:00 GMT"
        files = {
            "eo_wy.csv": (charities().write_csv().encode(), date),
            "data-download-pub78.zip": (zipped(as_posted([revocation(1)])), date),
            "data-download-revocation.zip": (zipped(as_posted([revocation(20)])), date),
        }
        with serving(Irs, files=files, faults={}, gives_length=True) as irs:
            endpoints = bmfkit.Endpoints(irs_url=irs.url, lists_url=irs.url)
            options = {"dataset": "all", "state": "WY", "accept": "row_floor", "endpoints": endpoints}
            with pytest.raises(bmfkit.TransferError, match=r"pub78: .* is not pub78"):
                bmfkit.run(**options)
            assert bmfkit.vintages(dataset="all")["dataset"].to_list() == ["bmf", "revocations"]
            assert any("last run of pub78" in problem for problem in bmfkit.overdue(10**5))
            files["data-download-pub78.zip"] = (zipped(as_posted([donee(1)])), date)
            irs.requests.clear()
            result = bmfkit.run(**options)
            assert irs.requests == ["data-download-pub78.zip"]
            listed = cli("list", "--remote", "--dataset", "pub78", "--lists-url", irs.url, "--format", "csv")
            assert listed.stdout.split() == ["vintage,source,is_built", "2026-04,irs,true"]
        assert result.status == "unchanged"
        assert result.others["pub78"].status == "built"
        assert bmfkit.overdue(10**5) == []
        assert bmfkit.sql("select count(*) from pub78 join bmf using (ein)").item() == 1
        assert "pub78 2026-04" in (root / "docs/quality-reports/index.html").read_text()

    def test_they_are_verified_restored_and_removed_like_the_bmf(self, root):
        (root / "mine.py").write_text("raise SystemExit")
        (root / "bmfkit.toml").write_text('transforms = ["mine.py"]\n[tolerances]\nnational_row_floor = 0.5')
        build_list("pub78", [donee(1)]).paths["processed_parquet"].unlink()
        assert "missing" in bmfkit.verify("2026-04")["status"]
        assert bmfkit.backfill(source="workspace").select("dataset", "status").rows() == [("pub78", "built")]
        bmfkit.remove("2026-04", dataset="pub78", yes=True)
        assert bmfkit.vintages(dataset="all").is_empty()

    def test_a_stray_bar_loses_no_revocation(self):
        build_list(
            "revocations",
            [revocation(1).replace("1 ELM", "1|ELM"), revocation(2).replace("GONE", '"GONE|'), revocation(3)],
        )
        rows = bmfkit.sql("select ein, state, revocation_date from revocations").rows()
        assert rows == [(ein(number), "WY", dt.date(2025, 5, 15)) for number in (1, 2, 3)]

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (as_posted([revocation(1), revocation(2)])[:-30], "cut short"),
            (as_posted([revocation(1), revocation(2)[:40], revocation(3)]), "malformed_lines"),
            (as_posted([revocation(1), revocation(2) + revocation(3), revocation(4)]), "malformed_lines"),
            (as_posted([revocation(1, revoked="5/15/2025")]), "unparsed_values"),
            (as_posted([donee(1)]), "is not revocations"),
            (as_posted([]), "has_rows"),
        ],
    )
    def test_a_damaged_list_is_refused(self, content, message):
        with pytest.raises(bmfkit.BmfError, match=f"(?i){message}"):
            build_list("revocations", content)

    def test_a_short_or_shrinking_list_is_refused(self):
        with pytest.raises(bmfkit.GateError, match="row_floor"):
            build_list("pub78", [donee(1)], accept=[])
        build_list("pub78", list(map(donee, range(1, 41))), "2026-03")
        with pytest.raises(bmfkit.GateError, match="nation_shrinks"):
            build_list("pub78", list(map(donee, range(1, 31))), accept="row_floor")

    def test_a_deflate_64_zip_is_read(self):
        packed = bytearray(zipped(as_posted([donee(1)]), compresslevel=0))  # stored blocks are the same in both methods
        packed[8] = packed[packed.index(b"PK\x01\x02") + 10] = 9
        assert build_list("pub78", bytes(packed)).rows == 1
        with pytest.raises(bmfkit.DataError, match="damaged"):
            build_list("pub78", bytes(packed.replace(b"Casper", b"Jasper")), "2026-03")
