"""Adding columns to a copy of a user's workbook."""

import re
import warnings
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.packaging.relationship import Relationship
from openpyxl.pivot.cache import CacheDefinition, CacheSource
from openpyxl.pivot.table import Location, TableDefinition
from openpyxl.workbook.external_link.external import ExternalBook, ExternalLink
from openpyxl.worksheet.table import Table, TableColumn
from user_files import A, B, grants_workbook, workbook
from workbook_checks import edit_part, find_faults

import bmfkit


@pytest.mark.filterwarnings("ignore:.*Skipped 'Notes':bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:.*formula with no saved value:bmfkit.BmfWarning")
def test_the_copy_keeps_sheets_titles_formulas_and_formats(sample):
    book = grants_workbook()
    book["Grants"].auto_filter.ref = "A3:D6"
    book["Grants"].column_dimensions.group("B", "Z", hidden=False)
    book.save("g.xlsx")
    bmfkit.enrich("g.xlsx", output="out.xlsx")
    result = openpyxl.load_workbook("out.xlsx")
    sheet = result["Grants"]
    assert result.sheetnames == book.sheetnames
    assert result["Notes"].dimensions == "A1:A1"
    assert sheet["A1"].value == "Grants 2026"
    assert sheet["D4"].value == "=C4*2"
    assert sheet["C4"].number_format == '"$"#,##0'
    assert [cell.value for cell in sheet["E"]] == [None, None, "bmf_match", "matched", None, "invalid_ein"]
    assert sheet.max_column == 19
    assert sheet.auto_filter.ref == "A3:S6"
    assert sheet["Q3"].fill.fgColor.rgb == "00003366"
    assert sheet["H4"].value == bmfkit.load(ein=A)["org_name_display"][0]
    spans = sorted((each.min, each.max) for each in sheet.column_dimensions.values())
    assert spans == [(2, 4), *((column, column) for column in range(5, 20)), (20, 26)]


def test_an_excel_table_grows_and_a_note_beside_it_stays(sample):
    book = workbook("g.xlsx", One=[["EIN"], [A]], Two=[["EIN"], [B, None, "ask"]])
    book["One"].add_table(Table(displayName="Grants", ref="A1:A2"))
    book.save("g.xlsx")
    bmfkit.enrich("g.xlsx", output="out.xlsx", columns="org_addr_state")
    one, two = openpyxl.load_workbook("out.xlsx")
    assert one.tables["Grants"].ref == "A1:C2"
    assert one.tables["Grants"].column_names == [cell.value for cell in one[1]]
    assert [cell.value for cell in two[2]][:4] == [B, None, "ask", "matched"]


def test_a_filter_is_not_widened_over_what_lies_between(sample):
    book = workbook("g.xlsx", One=[["EIN", None, "Budget"], [A, None, 5]])
    book["One"].add_table(Table(displayName="Grants", ref="A1:A2"))
    book["One"].add_table(Table(displayName="Budget", ref="C1:C2"))
    book.save("g.xlsx")
    with pytest.warns(bmfkit.BmfWarning, match="start at D, and are not next to the filter over A1:A2"):
        bmfkit.enrich("g.xlsx", output="out.xlsx")
    assert dict(openpyxl.load_workbook("out.xlsx")["One"].tables.items()) == {"Grants": "A1:A2", "Budget": "C1:C2"}


def test_formulas_keep_their_saved_values(sample):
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


def test_what_cannot_be_kept_is_named(sample):
    book = grants_workbook()
    chart = BarChart()
    chart.add_data(Reference(book["Grants"], 3, 4, 3, 6))
    book["Notes"].add_chart(chart)
    book.save("g.xlsx")
    with zipfile.ZipFile("g.xlsx", "a") as archive:
        archive.writestr("xl/slicers/slicer1.xml", "<slicers/>")
    with warnings.catch_warnings(record=True, action="always") as caught:
        bmfkit.enrich("g.xlsx", output="out.xlsx")
    messages = " ".join(str(each.message) for each in caught)
    assert "Not kept: slicers" in messages
    assert "charts" in messages


def copy_of(name):
    """Enrich a workbook, check the copy's XML, and return the copy."""
    bmfkit.enrich(name, output="out.xlsx", columns="org_kind")
    assert find_faults("out.xlsx") == []
    return openpyxl.load_workbook("out.xlsx", rich_text=True)


def linked_workbook(book_link):
    book = workbook("g.xlsx", One=[["EIN"], [A]])
    link = ExternalLink(book_link)
    link.file_link = Relationship(type="externalLinkPath", Id="rId1", Target="plan.xlsx", TargetMode="External")
    book._external_links.append(link)
    book.save("g.xlsx")


def test_a_link_with_two_addresses_keeps_the_one_that_it_names(sample):
    linked_workbook(ExternalBook(id="rId1"))
    absolute = '<Relationship Id="rId2" Type="x/externalLinkPath" Target="file:///D:/plan.xlsx" TargetMode="External"/>'
    edit_part("g.xlsx", "xl/externalLinks/_rels/externalLink1.xml.rels", "<Relationship ", f"{absolute}<Relationship ")
    [link] = copy_of("g.xlsx")._external_links
    assert link.file_link.Target == "plan.xlsx"


def test_a_link_that_cannot_be_copied_is_refused(sample):
    linked_workbook(None)
    with pytest.raises(bmfkit.UsageError, match="DDE or OLE link"):
        bmfkit.enrich("g.xlsx", output="out.xlsx")


def test_a_space_between_two_bold_words_is_preserved(sample):
    bold = InlineFont(b=True)
    note = CellRichText(TextBlock(bold, "Pay"), " ", TextBlock(bold, "now"))
    workbook("g.xlsx", One=[["EIN", "Note", "Blank"], [A, note, " "]])
    assert str(copy_of("g.xlsx").active["B2"].value) == "Pay now"
    bmfkit.enrich(bmfkit.enrich("g.xlsx"), output="new.xlsx")
    assert find_faults("new.xlsx") == []


def test_what_a_query_loaded_is_disconnected(sample):
    book = workbook("g.xlsx", One=[["EIN"], [A]])
    column = TableColumn(id=1, name="EIN", uniqueName="1", queryTableFieldId=1)
    table = Table(displayName="Loaded", ref="A1:A2", tableType="queryTable", connectionId=1, tableColumns=[column])
    book.active.add_table(table)
    location = Location("H1:I2", firstHeaderRow=1, firstDataRow=1, firstDataCol=1)
    pivot = TableDefinition(name="Totals", cacheId=1, dataCaption="Values", location=location)
    pivot.cache = CacheDefinition(cacheSource=CacheSource(type="external", connectionId=1))
    book.active.add_pivot(pivot)
    book.save("g.xlsx")
    with pytest.warns(bmfkit.BmfWarning, match="Not kept: pivot tables"):
        assert copy_of("g.xlsx").active.tables["Loaded"].ref == "A1:C2"


@pytest.mark.parametrize(
    "xml",
    [
        '<mergeCells><mergeCell ref="D1:Z1048576"/></mergeCells>',
        '<hyperlinks><hyperlink location="A1" ref="D1:D1048576"/></hyperlinks>',
    ],
)
def test_whole_merged_columns_are_read_but_not_copied(sample, xml):
    workbook("g.xlsx", One=[["EIN"], [A]])
    edit_part("g.xlsx", "xl/worksheets/sheet1.xml", "</sheetData>", f"</sheetData>{xml}")
    assert bmfkit.enrich("g.xlsx")["bmf_match"].to_list() == ["matched"]
    with pytest.raises(bmfkit.UsageError, match=r"as in D1:.1048576"):
        bmfkit.enrich("g.xlsx", output="out.xlsx")


@pytest.mark.parametrize(
    ("part", "old", "new", "fault"),
    [
        ("xl/workbook.xml", 'r:id="rId1"', 'r:id="rId9"', "no relationship rId9"),
        ("xl/_rels/workbook.xml.rels", "styles.xml", "gone.xml", "no part xl/gone.xml"),
        ("[Content_Types].xml", "/xl/styles.xml", "/xl/other.xml", "xl/styles.xml has no content type"),
        ("xl/worksheets/sheet1.xml", "<t>EIN</t>", "<t> </t>", "not preserved"),
    ],
)
def test_the_checker_finds_faults(part, old, new, fault):
    workbook("g.xlsx", One=[["EIN"], [A]])
    edit_part("g.xlsx", part, old, new)
    assert fault in " ".join(find_faults("g.xlsx"))
