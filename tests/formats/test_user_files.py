"""People's own files are read whole, and given back whole."""

import datetime as dt
import gzip
import io
import re
import shutil
import subprocess
import sys
import unicodedata
import warnings
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import TESTS, as_bytes, edit, organizations, rows, several_states, write
from hypothesis import given, strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.table import Table
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.formats import archive, tables
from bmfkit.formats.header import unique_names
from bmfkit.lookups import BUNDLED, NAMES, load_lookups

pytestmark = pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
FILES = TESTS / "files"
A, B, C = "07-0000002", "07-0000003", "07-0000004"


def workbook(name, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for line in [lines.columns, *lines.rows()] if isinstance(lines, pl.DataFrame) else lines:
            sheet.append(list(line))
    book.active = next(at for at, title in enumerate(sheets) if title not in hidden)
    book.save(name)
    return book


def text_file(text, name="mine.csv"):
    return write(text.encode() if isinstance(text, str) else text, Path(name).resolve())


def theirs(source, **options):
    """The user's own columns, as they come back."""
    table = bmfkit.enrich(source, name="", columns="org_kind", **options)
    return table.drop("bmf_match", "org_kind")


class TestNothingIsSkippedInSilence:
    SHEETS = {  # noqa: RUF012
        "Old": [["EIN"], [C]],
        "Notes": [["The EIN column comes from the application"], ["Ask before editing"]],
        "2025": [["Grantee EIN", "Paid"], [A, dt.datetime(2025, 1, 2)]],
        "Empty": [],
        "2026": [["Grants"], ["Paid", "Tax ID"], ["pending", 70000003]],
    }

    def test_every_visible_sheet_that_fits_is_read_and_the_others_are_named(self, sample):
        workbook("g.xlsx", hidden=["Old"], **self.SHEETS)
        said = r"read '2025', '2026'\. Passed over 'Old' \(hidden\), 'Notes' \(no EIN in it\)\."
        with pytest.warns(bmfkit.BmfWarning, match=said):
            table = bmfkit.enrich("g.xlsx")
        assert table.select("bmf_sheet", "Paid", "ein").rows() == [("2025", "2025-01-02", A), ("2026", "pending", B)]

    def test_sheets_can_be_named(self, sample, cli):
        workbook("g.xlsx", hidden=["Old"], **self.SHEETS)
        assert bmfkit.enrich("g.xlsx", sheet="old")["ein"].to_list() == [C]
        assert "read '2025', '2026'." in cli("enrich", "g.xlsx", "--sheet", "2025", "--sheet", "2026").stderr
        with pytest.raises(bmfkit.UsageError, match="Did you mean 2026"):
            bmfkit.enrich("g.xlsx", sheet="20266")

    def test_a_workbook_with_nothing_that_fits_says_what_it_has(self, sample):
        workbook("g.xlsx", hidden=["Old"], Old=[["EIN"], [A]], Budget=[["Item", "Cost"], ["Tea", 5]])
        with pytest.raises(bmfkit.UsageError, match=r"'Old' \(hidden\), 'Budget' \(no EIN column\).*--sheet"):
            bmfkit.enrich("g.xlsx")

    def test_a_raw_workbook_gives_every_state(self):
        states = {"WY": organizations(5), "MT": organizations(6, "MT", first=50)}
        workbook("eo.xlsx", Pivot=[["EIN", "Total"], [70000001, 5]], **states)
        result = bmfkit.run(2026, 4, "eo.xlsx")
        assert (result.rows, result.report.scope) == (11, "MT, WY")
        assert "Not read: eo.xlsx/Pivot" in str(result.report)
        with pytest.raises(bmfkit.UsageError, match="this source covers WY"):
            bmfkit.run(2026, 4, "eo.xlsx", sheet="WY")
        assert bmfkit.read_raw("eo.xlsx", sheet="MT").height == 6

    def test_a_zip_gives_its_gzipped_files_too(self):
        with zipfile.ZipFile("eo.zip", "w") as archive:
            archive.writestr("a.csv", as_bytes(organizations(5)))
            archive.writestr("b.csv.gz", gzip.compress(as_bytes(organizations(6, first=50))))
            archive.writestr("c.xlsx", b"")
        with pytest.warns(bmfkit.BmfWarning, match=r"Passed over 'c\.xlsx' \(it must be unpacked first\)"):
            assert bmfkit.read_raw("eo.zip").height == 11

    @pytest.mark.parametrize("heading", ["Grantee EIN", "Number"])
    @pytest.mark.parametrize("position", [1, 2, 8])
    @pytest.mark.parametrize("odd", [["Tin", None], ["Tin", B], ["Fund", "EIN"], ["EIN", "TIN"]])
    def test_a_cell_that_reads_like_a_heading_is_only_a_cell(self, sample, heading, position, odd):
        lines = [[f"Fund {number}", f"07-00001{number:02}"] for number in range(10)]
        lines.insert(position, odd)
        table = pl.DataFrame(lines, ["Name", heading], orient="row")
        workbook("g.xlsx", Grants=table)
        for source in ("g.xlsx", text_file(f"Grants by EIN\n\n{table.write_csv()}")):
            assert_frame_equal(theirs(source), table)

    def test_a_title_may_hold_the_funders_own_ein(self, sample):
        source = text_file(f"Funder,Ours,\nFunder EIN:,{C},\nName,EIN,Sum\nOne,{A},5\nTwo,{B},6\n")
        with pytest.warns(bmfkit.BmfWarning, match="Row 2 is above the header"):
            assert theirs(source)["EIN"].to_list() == [A, B]

    @pytest.mark.parametrize("chunk", [60, 1 << 20])
    @pytest.mark.parametrize("line", [2, 40])
    def test_a_stray_byte_in_utf_8_is_refused_by_its_line(self, sample, monkeypatch, chunk, line):
        monkeypatch.setattr(archive, "CHUNK_BYTES", chunk)
        lines = [b"ein,name", *[f"{A},A plain name".encode()] * 9, *[f"{A},CAFÉ".encode()] * 30]
        lines[line - 1] = b"07-0000003,O\x92BRIEN"
        with pytest.raises(bmfkit.DataError, match=f"line ({line}, has the byte 0x92|11, is UTF-8)"):
            bmfkit.enrich(text_file(b"\n".join(lines)))

    def test_a_formula_with_no_saved_value_is_named(self, sample):
        workbook("g.xlsx", Grants=[["EIN", "Sum"], [A, "=1+1"]])
        with pytest.warns(bmfkit.BmfWarning, match=r"1 formula with no saved value \(B2\)"):
            assert theirs("g.xlsx")["Sum"][0] is None
        workbook("g.xlsx", Grants=[["EIN"], [A], ["=A2"]])
        with pytest.raises(bmfkit.DataError, match=r"no saved value \(A3\)"):
            bmfkit.enrich("g.xlsx")
        workbook("eo.xlsx", WY=edit(organizations(3), [1], ASSET_AMT="=2*3"))
        with pytest.raises(bmfkit.DataError, match="no saved value, as in X3"):
            bmfkit.read_raw("eo.xlsx")

    def test_a_watch_list_accounts_for_every_row(self, build, cli):
        build(several_states(["WY", "MT"], 4), "2026-03")
        build(edit(organizations(4, first=2), [0], NAME="RENAMED"))
        first = [["Name", "EIN"], ["a", A], ["b", B], ["c", None], ["d", "pending"], ["e", "07-0000009"]]
        workbook("g.xlsx", One=first, Two=[["EIN"], [70000001], [70000005], [70010001]])
        result = bmfkit.diff("2026-03", "2026-04", watch="g.xlsx")
        assert result.watched.select("sheet", "row", "status").rows() == [
            *(("One", 2, "changed"), ("One", 3, "unchanged"), ("One", 4, "no_ein"), ("One", 5, "invalid_ein")),
            *(("One", 6, "in_neither"), ("Two", 2, "removed"), ("Two", 3, "added"), ("Two", 4, "out_of_scope")),
        ]
        done = cli("diff", "2026-03", "2026-04", "--watch", "g.xlsx")
        assert "4 of the watch list's 8 rows could not be checked" in done.stderr
        assert "pending" in done.stdout.partition("Not checked")[2]
        bare = bmfkit.diff("2026-03", "2026-04", watch=text_file(f"{A}\nn/a\n{B}\n"), city="Nowhere")
        assert bare.watched["status"].to_list() == ["filtered_out", "invalid_ein", "filtered_out"]

    def test_a_filter_on_several_eins_names_those_that_are_absent(self, sample):
        with pytest.warns(bmfkit.BmfWarning, match="1 EIN is not in 2026-04: 99-9999999"):
            assert bmfkit.load(ein=[A, "99-9999999"]).height == 1


class TestTheirWorkbookComesBack:
    @pytest.fixture
    def book(self):
        lines = [["Grants 2026"], [], ["Name", "Tax ID", "Sum", "Twice"], ["One", A, 5, "=C4*2"], [], ["Two", None, 6]]
        book = workbook("g.xlsx", Grants=lines, Notes=[["Keep me"]])
        sheet = book["Grants"]
        sheet.merge_cells("A1:H1")
        sheet["D3"].font, sheet["D3"].fill = Font(bold=True, color="FFFFFF"), PatternFill("solid", fgColor="003366")
        sheet["C4"].number_format = '"$"#,##0'
        return book

    def test_with_its_sheets_titles_formulas_and_formats(self, sample, book):
        book["Grants"].auto_filter.ref = "A3:D6"
        book["Grants"].column_dimensions.group("B", "Z", hidden=False)
        book.save("g.xlsx")
        bmfkit.enrich("g.xlsx", output="out.xlsx")
        result = openpyxl.load_workbook("out.xlsx")
        sheet = result["Grants"]
        assert (result.sheetnames, result["Notes"].dimensions, sheet["A1"].value) == (
            book.sheetnames,
            "A1:A1",
            "Grants 2026",
        )
        assert (sheet["D4"].value, sheet["C4"].number_format) == ("=C4*2", '"$"#,##0')
        assert [cell.value for cell in sheet["E"]] == [None, None, "bmf_match", "matched", None, "invalid_ein"]
        assert (sheet.max_column, sheet.auto_filter.ref, sheet["Q3"].fill.fgColor.rgb) == (19, "A3:S6", "00003366")
        assert sheet["H4"].value == bmfkit.load(ein=A)["org_name_display"][0]
        spans = sorted((each.min, each.max) for each in sheet.column_dimensions.values())
        assert spans == [(2, 4), *((column, column) for column in range(5, 20)), (20, 26)]

    def test_all_columns_on_request_and_for_other_formats(self, sample, book, cli):
        cli("enrich", "g.xlsx", "--output", "all.xlsx", "--columns", "all")
        bmfkit.enrich("g.xlsx", output="all.csv")
        width = 4 + 3 + bmfkit.load().width
        assert openpyxl.load_workbook("all.xlsx")["Grants"].max_column == pl.read_csv("all.csv").width == width

    def test_an_excel_table_grows_and_a_note_beside_it_stays(self, sample):
        book = workbook("g.xlsx", One=[["EIN"], [A]], Two=[["EIN"], [B, None, "ask"]])
        book["One"].add_table(Table(displayName="Grants", ref="A1:A2"))
        book.save("g.xlsx")
        bmfkit.enrich("g.xlsx", output="out.xlsx", columns="org_addr_state")
        one, two = openpyxl.load_workbook("out.xlsx")
        assert (one.tables["Grants"].ref, one.tables["Grants"].column_names) == (
            "A1:C2",
            [cell.value for cell in one[1]],
        )
        assert [cell.value for cell in two[2]][:4] == [B, None, "ask", "matched"]

    def test_a_filter_is_not_widened_over_what_lies_between(self, sample):
        book = workbook("g.xlsx", One=[["EIN", None, "Budget"], [A, None, 5]])
        book["One"].add_table(Table(displayName="Grants", ref="A1:A2"))
        book["One"].add_table(Table(displayName="Budget", ref="C1:C2"))
        book.save("g.xlsx")
        with pytest.warns(bmfkit.BmfWarning, match="start at D, apart from the filter over A1:A2"):
            bmfkit.enrich("g.xlsx", output="out.xlsx")
        assert dict(openpyxl.load_workbook("out.xlsx")["One"].tables.items()) == {"Grants": "A1:A2", "Budget": "C1:C2"}

    def test_next_month_the_added_columns_are_brought_up_to_date(self, build, book):
        build(organizations(3), "2026-03")
        build(organizations(3, first=3))
        book["Grants"]["D4"] = None
        book.save("g.xlsx")
        bmfkit.enrich("g.xlsx", vintage="2026-03", columns="ein,org_kind", output="march.xlsx")
        assert bmfkit.enrich("march.xlsx", output="april.xlsx").width == 4 + 5
        sheet = openpyxl.load_workbook("april.xlsx")["Grants"]
        assert [cell.value for cell in sheet[4]][4:] == ["not_found", None, None, None, None]
        assert "list of 2026-04" in sheet["E3"].comment.text

    def test_formulas_keep_their_saved_values(self, sample):
        saved = {"B2": ("", "10"), "C2": (' t="str"', "a &amp; b"), "D2": (' t="b"', "1"), "E2": (' t="str"', "")}
        workbook("bare.xlsx", Grants=[["EIN", "n", "s", "b", "blank"], [A, "=1", "=2", "=3", "=4"]])
        with zipfile.ZipFile("bare.xlsx") as bare, zipfile.ZipFile("g.xlsx", "w") as calculated:
            for name in bare.namelist():
                text = bare.read(name).decode()
                for cell, (kind, value) in saved.items():
                    text = re.sub(f'(<c r="{cell}")(><f>.</f>)<v ?(/>|></v>)', rf"\1{kind}\2<v>{value}</v>", text)
                calculated.writestr(name, text)
        bmfkit.enrich("g.xlsx", output="out.xlsx", columns="org_kind")
        with warnings.catch_warnings(action="error"):
            assert bmfkit.enrich("out.xlsx", output="again.xlsx").row(0)[:5] == (A, 10, "a & b", True, None)
        assert openpyxl.load_workbook("again.xlsx").active["C2"].value == "=2"

    def test_a_csv_that_it_wrote_can_be_enriched_again(self, sample):
        workbook("g.xlsx", One=[["Grantee EIN"], [A]], Two=[["Tax ID"], [B]])
        bmfkit.enrich("g.xlsx", output="once.csv")
        with pytest.warns(bmfkit.BmfWarning, match="from an earlier run"):
            assert bmfkit.enrich("once.csv")["ein_bmf"].to_list() == [A, B]

    def test_what_cannot_be_kept_is_named(self, sample, book):
        chart = BarChart()
        chart.add_data(Reference(book["Grants"], 3, 4, 3, 6))
        book["Notes"].add_chart(chart)
        book.save("g.xlsx")
        with zipfile.ZipFile("g.xlsx", "a") as archive:
            archive.writestr("xl/slicers/slicer1.xml", "<slicers/>")
        with warnings.catch_warnings(record=True, action="always") as said:
            bmfkit.enrich("g.xlsx", output="out.xlsx")
        messages = " ".join(str(each.message) for each in said)
        assert "Not kept: slicers" in messages
        assert "charts" in messages


class TestNothingIsOverwritten:
    @pytest.mark.parametrize(
        "command",
        [
            "diff --watch g.xlsx --output g.xlsx",
            "diff --watch g_added.csv --output g.csv",
            "enrich g.xlsx --output link.xlsx",
            "validate x.csv --html x.csv",
            "validate x.csv --html docs/quality-reports/index.html",
            "export data/raw/bmf_2026_04/eo.csv",
            "export data/processed/bmf_2026_04_processed.csv --state WY",
            "count --output checkpoints/bmf_2026_04_01_raw.parquet",
            "unify --output data/processed/bmf_2026_03_processed.parquet",
            "cohort spec.toml --output data/quality/bmf_2026_04_exclusions.csv",
            "sql from'x.csv' --output x.csv",
            "export codes.xlsx",
            "export g.xlsx",
            "lookups --export codes.xlsx",
            "lookups --export g.xlsx",
        ],
    )
    def test_by_any_command(self, protected, root, cli, command):
        shutil.copytree(protected, root, dirs_exist_ok=True, symlinks=True)
        before = {path: path.read_bytes() for path in root.rglob("*.*") if path.is_file()}
        message = cli(*command.split(), code=2).stderr
        assert "name" in message
        assert before == {path: path.read_bytes() for path in before}

    @pytest.fixture(scope="class")
    @staticmethod
    def protected(tmp_path_factory):
        home = tmp_path_factory.mktemp("protected")
        for month in (3, 4):
            bmfkit.run(2026, month, write(organizations(month), home / "eo.csv"), home)
        for name in ("x.csv", "g_added.csv"):
            write(organizations(), home / name)
        workbook(home / "g.xlsx", Grants=[["EIN"], [A]])
        (home / "link.xlsx").symlink_to("g.xlsx")
        (home / "spec.toml").touch()
        bmfkit.export_lookups(home / "codes.xlsx", {"name_word": pl.DataFrame({"word": ["XY"], "spelling": ["Xy"]})})
        return home

    def test_but_ordinary_outputs_can_be_written_again(self, build):
        build()
        for _ in range(2):
            bmfkit.export_lookups("codes.xlsx")
            bmfkit.export("out.xlsx")
            assert bmfkit.export("data/processed/grants_2026_04_processed.csv")["rows"][0] == 40


class TestTextStaysText:
    CELLS = ("=1+1", "+1 555 0100", "@SUM(A1)", "-2+3", " =1", "\t=1")
    HARMLESS = ("-5", "+1.5", "-1,200.50", "-1e-3", "-5%", "-", "a=b", "'=1")

    def test_in_any_csv_for_a_person_unless_verbatim(self, sample, cli):
        mine = pl.DataFrame(
            {"ein": A, "=note": [*self.CELLS, *self.HARMLESS], "sum": -5}, schema_overrides={"sum": pl.Int64}
        )
        mine.write_parquet("mine.parquet")
        guarded = pl.read_csv(cli("enrich", "mine.parquet").stdout.encode())
        assert guarded["'=note"].to_list() == [*(f"'{cell}" for cell in self.CELLS), *self.HARMLESS]
        assert set(guarded["sum"]) == {-5}
        cli("enrich", "mine.parquet", "--verbatim", "--output", "out.csv")
        assert_frame_equal(pl.read_csv("out.csv")[:, :3], mine)

    def test_but_the_processed_csv_is_data(self, build):
        processed = build(edit(organizations(), [0], NAME="=1+1")).paths["processed_csv"]
        bmfkit.export("out.csv")
        assert [pl.read_csv(path)["org_name_raw"][0] for path in (processed, "out.csv")] == ["=1+1", "'=1+1"]

    def test_characters_that_xml_forbids_make_no_broken_workbook(self, sample):
        mine = pl.DataFrame({"ein": [A], "a\uffff": ["b\ufffec\x01"], "ratio": [float("inf")]})
        bmfkit.enrich(mine, output="out.xlsx", columns="org_kind")
        assert [row[1:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == [
            ("a ", "ratio"),
            ("b c ", "inf"),
        ]


class TestOrdinaryFiles:
    @pytest.mark.parametrize("name", ["portal_zip_code.csv", "r_bom_header.csv"])
    def test_renamed_headers_read_as_the_clean_file(self, name):
        assert_frame_equal(bmfkit.read_raw(FILES / name), bmfkit.read_raw(FILES / "clean.csv"))

    def test_legacy_assets_come_from_cassets_only_without_assets(self):
        assert bmfkit.read_raw(FILES / "legacy_cassets.csv")["ASSET_AMT"][0] == "50000"
        both = pl.read_csv(FILES / "legacy_cassets.csv").with_columns(assets=7)
        assert bmfkit.read_raw(text_file(as_bytes(both)))["ASSET_AMT"][0] == "7"

    @pytest.mark.parametrize(
        ("name", "message"),
        [
            ("rows.json", "is JSON"),
            ("EO_CT.LST", "fixed-width layout from before 2014"),
            ("unified_v1.csv", "NCCS's unified"),
        ],
    )
    def test_what_is_no_month_is_called_by_its_name(self, name, message):
        with pytest.raises(bmfkit.DataError, match=message):
            bmfkit.run(2026, 4, FILES / name, strict=False)

    @pytest.mark.parametrize(
        ("name", "count"), [("unified_v1.csv", 1), ("stray_quote.csv", 2), ("org_id_prefix.csv", 2)]
    )
    def test_lists_are_matched(self, sample, name, count):
        assert bmfkit.enrich(FILES / name)["bmf_match"].to_list() == ["matched"] * count

    def test_other_headings_are_mapped_and_the_mapping_is_remembered(self, build, cli):
        renamed = organizations().rename({"ZIP": "Postal code", "EIN": "Our id"})
        source = write(renamed, Path("in/2026-04/eo.csv"))
        assert "--column" in cli("run", "--source", source, code=1).stderr
        cli("run", "--source", source, "--column", "postal code=zip", "--column", "Our id=EIN")
        assert bmfkit.backfill(source="workspace", force=True)["status"][0] == "built"
        assert build(renamed[1:]).rows == bmfkit.load(zip="82601").height == 39
        with pytest.raises(bmfkit.UsageError, match="Did you mean Postal code"):
            bmfkit.read_raw(source, columns={"Postal cod": "ZIP", "Our id": "EIN"})

    @pytest.mark.parametrize(
        ("text", "names", "expected"),
        [
            (f'"Grantee\nEIN","Sum\r\n(USD)"\r\n{A},5\r\n', ["Grantee\nEIN", "Sum\n(USD)"], [(A, "5")]),
            (f"ein,a,a,a (2)\n{A},1,2,3\n", ["ein", "a", "a (3)", "a (2)"], [(A, "1", "2", "3")]),
            (f"ein,a,b\n{A}\n{B},1,2,,\n{C},1", ["ein", "a", "b"], [(A, None, None), (B, "1", "2"), (C, "1", None)]),
            (f"ein,a\n{A},One, Inc\n{B},Two\n", ["ein", "a", ""], [(A, "One", " Inc"), (B, "Two", None)]),
            (f'ein,a\n{A},"One\n{B},Two"\n{C},5" pipe\n', ["ein", "a"], [(A, '"One'), (B, 'Two"'), (C, '5" pipe')]),
            (f'ein,a\n{A},"say "hi", ok"\n{B},"x\ny"\n', ["ein", "a", ""], [(A, 'say "hi', ' ok"'), (B, "x\ny", None)]),
        ],
    )
    def test_a_list_needs_only_its_rows_apart(self, sample, text, names, expected):
        table = theirs(text_file(text))
        assert (table.columns, table.rows()) == (names, expected)

    def test_a_stray_quote_keeps_its_text(self, sample):
        assert theirs(FILES / "stray_quote.csv")["link"][0] == 'https://example.org/?q="roses"&p=1'

    @given(st.lists(st.sampled_from(["a", "a (2)", "a (3)", "a (2) (2)", "", "b"]), max_size=8))
    def test_repeated_headings_always_come_apart(self, names):
        unique = unique_names(names)
        assert len(set(unique)) == len(names)
        assert all(unique[names.index(name)] == name for name in names)

    def test_a_duration_cell(self, sample, cli):
        workbook("g.xlsx", Hours=[["EIN", "Spent"], [A, dt.timedelta(hours=30, minutes=15)]])
        assert cli("enrich", "g.xlsx").stdout.splitlines()[1].startswith(f"{A},30:15:00,matched")

    def test_decomposed_accents_give_the_same_names(self):
        names = [{"NAME": unicodedata.normalize(form, "CAFÉ NIÑOS INC")} for form in ("NFC", "NFD")]
        result = bmfkit.transform(rows(*names)).select("org_name_join", "org_name_display")
        assert result.rows() == [("CAFÉ NIÑOS", "Café Niños")] * 2

    @pytest.mark.parametrize("index", [True, False])
    def test_the_lookup_workbook_after_pandas_and_with_notes(self, index):
        bmfkit.export_lookups("codes.xlsx")
        sheets = pd.read_excel("codes.xlsx", sheet_name=None) | {"Notes": pd.DataFrame({"By": ["us"]})}
        sheets["ntee_code"].loc[0, "label"] = "Ours"
        with pd.ExcelWriter("back.xlsx") as writer:
            for name, sheet in sheets.items():
                sheet.to_excel(writer, sheet_name=name, index=index)
        with pytest.warns(bmfkit.BmfWarning, match="Passed over 'Notes'"):
            tables = load_lookups("back.xlsx")
        assert [name for name in NAMES if tables.digest(name) != BUNDLED.digest(name)] == ["ntee_code"]
        assert tables["ntee_code"].row(0)[:3] == ("A01", "Ours", "813319")

    @pytest.mark.parametrize(
        "content",
        [
            b"x" * 1_000_000,
            b",".join(b"column %d" % number for number in range(9000)) + b"\n",
            b'[{"EIN": "070000100"}' + b', {"EIN": "070000100"}' * 100_000 + b"]",
            b"PAR1" + b"x" * 999,
            b"PK\x03\x04" + b"x" * 999,
        ],
        ids=["long", "wide", "json", "parquet", "zip"],
    )
    def test_an_error_is_short_and_blames_no_stored_file(self, sample, cli, content):
        command = [sys.executable, "-m", "bmfkit", "enrich", text_file(content)]
        message = subprocess.run(command, capture_output=True, text=True).stderr
        assert message.startswith("Error: ")
        assert (len(message) < 500, "verify" in message) == (True, False)


class TestSize:
    def test_a_stray_cell_in_the_last_column_adds_one_column(self, sample):
        book = workbook("g.xlsx", Grants=[["EIN", "Sum"], *[[A, number] for number in range(3000)]])
        book["Grants"]["XFD7"] = "oops"
        book.save("g.xlsx")
        assert theirs("g.xlsx", output="out.xlsx").shape == (3000, 3)
        sheet = openpyxl.load_workbook("out.xlsx").active
        assert (sheet["C2"].value, sheet["XFD7"].value) == ("matched", "oops")

    @pytest.mark.parametrize("name", ["big.parquet", "big.csv"])
    def test_too_many_rows_are_refused(self, sample, monkeypatch, name):
        monkeypatch.setattr(tables, "MAX_ROWS", 1000)
        content, table = io.BytesIO(), pl.DataFrame({"ein": [A] * 1001})
        (table.write_csv if name.endswith("csv") else table.write_parquet)(content)
        with pytest.raises(bmfkit.DataError, match=r"1,001 rows.*limit.* is 1,000 rows"):
            bmfkit.enrich(text_file(content.getvalue(), name))

    def test_long_lists_and_large_limits(self, sample):
        names = [
            "youth orchestra",
            *(f"fund number {number} of the many that we leave out" for number in range(10_000)),
        ]
        assert bmfkit.cohort({"exclude": {"names": names}}).equals(bmfkit.cohort({"exclude": {"names": names[:1]}}))
        assert bmfkit.search("food bank", limit=10**12).equals(bmfkit.search("food bank", limit=900))
