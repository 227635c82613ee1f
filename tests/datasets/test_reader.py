import csv
import gzip
import io
import zipfile

import openpyxl
import polars as pl
import pytest
from factory import as_bytes, as_legacy, as_mirror, edit, organizations, write
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.core.layout import AMOUNTS, IRS_COLUMNS, WIDTHS
from bmfkit.datasets.bmf.reader import RawReader
from bmfkit.formats import archive

CLEAN = edit(edit(organizations(30), [2], NAME='NIÑOS, "LOS" CAFÉ’S'), [3], ASSET_AMT="100000", ZIP="02138-0000")
TEXT = CLEAN.write_csv()
LINES = TEXT.splitlines()


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(frame):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [["Exempt organizations"], [], frame.columns, *frame.rows()]:
        sheet.append(list(row))
    book.save(buffer)
    return buffer.getvalue()


def parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


NUMBERS = CLEAN.with_columns(pl.col(*WIDTHS, *AMOUNTS).cast(pl.Int64))
FORMS = {
    "lost zeros": as_bytes(NUMBERS.with_columns(pl.col("ZIP").str.replace("-", "").cast(pl.Int64))),
    "pandas floats": as_bytes(NUMBERS.cast({pl.Int64: pl.Float64}).with_row_index("")),
    "R": as_mirror(CLEAN).replace(b",100000,", b",1e+05,"),
    "dollars": as_bytes(
        CLEAN.with_columns(pl.Series(name, [n and f"${int(n):,}" for n in CLEAN[name]]) for name in AMOUNTS)
    ),
    "dashed EIN": as_bytes(CLEAN.with_columns(pl.col("EIN").str.replace("^..", "$0-"))),
    "padded": as_bytes(CLEAN.with_columns(pl.all().fill_null("") + " ")),
    "headers": as_bytes(CLEAN.select(reversed(IRS_COLUMNS)).rename(lambda name: name.replace("_", " ").title())),
    "two cases of a header": as_bytes(CLEAN.select(pl.lit("x").alias("ein"), pl.all())),
    "long text beside": as_bytes(
        CLEAN.with_columns(mission=pl.when(pl.row_index() == 4).then(pl.lit("word, word\n" * 100_000)))
    ),
    "title and empty rows": "\n".join(
        ['"Exempt organizations, April"', "", LINES[0], "," * 27, *LINES[1:], "", ""]
    ).encode(),
    "no final line end": TEXT.rstrip().encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "CRCRLF": TEXT.replace("\n", "\r\r\n").encode(),
    "semicolons": CLEAN.write_csv(separator=";").encode(),
    "all quoted": CLEAN.fill_null("").write_csv(quote_style="always").encode(),
    "BOM": TEXT.encode("utf-8-sig"),
    "Windows-1252": TEXT.encode("cp1252"),
    "UTF-16 with tabs": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "joined with headers": "\n".join([*LINES[:9], LINES[0], *LINES[9:], ""]).encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped(**{"a.csv": as_bytes(CLEAN[:9]), "b.csv": as_bytes(CLEAN[9:]), "README.txt": "Hello"}),
    "parquet": parquet(NUMBERS.cast({"TAX_PERIOD": pl.Float64})),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(archive, "CHUNK_BYTES", 700)
    monkeypatch.setattr(archive, "BLOCK_BYTES", 700)


def read(root, content, **options):
    return bmfkit.read_raw(write(content, root / "eo.csv"), **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_resaved_file_reads_like_the_original(root, form):
    assert_frame_equal(read(root, FORMS[form]).select(IRS_COLUMNS), CLEAN)


def test_a_workbook_reads_like_the_original_and_warns_of_its_other_sheet(root):
    with pytest.warns(bmfkit.BmfWarning, match=r"'Sheet' \(no column EIN\)"):
        assert_frame_equal(read(root, workbook(NUMBERS)).select(IRS_COLUMNS), CLEAN)


@pytest.mark.parametrize("form", ["R", "CR", "Windows-1252", "UTF-16 with tabs", "joined with headers", "all quoted"])
def test_block_boundaries_do_not_matter(root, small_blocks, form):
    assert_frame_equal(read(root, FORMS[form]).select(IRS_COLUMNS), CLEAN)


def test_text_with_line_breaks_may_straddle_blocks(root, small_blocks):
    frame = CLEAN.with_columns(SORT_NAME=pl.lit("one\n\n" + "two, three\n" * 30 + "four"))
    assert_frame_equal(read(root, as_bytes(frame)), frame)


def test_a_folder_is_read_in_name_order_and_the_mirrors_columns_are_kept(root):
    write(as_mirror(CLEAN[10:]), root / "in/b.csv")
    write(gzip.compress(as_mirror(CLEAN[:10])), root / "in/a.csv.gz")
    write(b"notes", root / "in/README.txt")
    raw = bmfkit.read_raw("in")
    assert raw.columns == [*IRS_COLUMNS, "REGION", "RYEAR", "ID"]
    assert_frame_equal(raw.select(IRS_COLUMNS), CLEAN)


def test_na_in_an_irs_file_is_text(root):
    assert read(root, as_bytes(edit(CLEAN, [0], SORT_NAME="NA")))["SORT_NAME"][0] == "NA"


def test_a_rounded_ein_is_never_guessed(root):
    raw = read(root, as_bytes(edit(CLEAN, [0], EIN="5.3E+08")))
    assert bmfkit.transform(raw).select("ein_raw", "ein").row(0) == ("5.3E+08", None)


@pytest.mark.parametrize("frcd", [pl.col("FRCD"), pl.col("FRCD").cast(pl.Int32)])
def test_the_legacy_layout_gives_the_same_organization(root, frcd):
    raw = read(root, as_bytes(as_legacy(CLEAN).with_columns(frcd, ZIP=pl.lit("junk")).rename(str.lower)))
    same = ["EIN", "NAME", "STREET", "SUBSECTION", "NTEE_CD", "FILING_REQ_CD", "PF_FILING_REQ_CD", "REVENUE_AMT"]
    assert_frame_equal(raw.select(same), CLEAN.select(same))
    assert raw["ZIP"][3] == "02138"
    assert raw["STATUS"].count() == 0


def test_legacy_filing_codes_tax_periods_and_activities_are_converted(root):
    legacy = as_legacy(CLEAN[:2]).with_columns(
        FRCD=pl.Series(["2", "13"]), TAXPER=pl.lit("8906"), ACTIV1=1, ACTIV2=29, ACTIV3=0
    )
    raw = read(root, as_bytes(legacy)).select("FILING_REQ_CD", "PF_FILING_REQ_CD", "TAX_PERIOD", "ACTIVITY")
    assert raw.rows() == [("02", None, "198906", "001029000"), ("13", None, "198906", "001029000")]


def test_missing_columns_are_named_or_left_null(root):
    content = as_bytes(CLEAN.drop("ZIP", "RULING"))
    with pytest.raises(bmfkit.DataError, match=r"ZIP, RULING.*columns=.*strict=False"):
        read(root, content)
    assert read(root, content, strict=False)["ZIP"].null_count() == CLEAN.height


def with_line(number, change):
    return "\n".join([*LINES[: number - 1], change(LINES[number - 1]), *LINES[number:], ""]).encode()


REFUSED = {
    "line 7, is malformed: it has 27 fields": with_line(7, lambda line: line[:-1]),
    "line 7, is malformed: it has 29 fields": with_line(7, lambda line: line + ",x"),
    "line 7, is malformed: it has a stray": with_line(7, lambda line: line.replace(",", ',"', 1)),
    "line 1, is malformed: it is a row above": "\n".join([LINES[1], LINES[0], *LINES[2:]]).encode(),
    "cut short: its last row, on line 31": TEXT.encode()[:-40],
    "damaged or cut short": gzip.compress(TEXT.encode())[:-20],
    "damaged or truncated zip": FORMS["zip"][:-40],
    "run of zero bytes": TEXT.encode() + bytes(4096),
    "over the limit of 16,384": b"EIN" + b",x" * 20_000,
    "is empty": b"\n",
    "lacks the column EIN": b"<html><body>Not found</body></html>",
    "2 columns named NAME": TEXT.replace("ICO", "NAME", 1).encode(),
    "longer than 4 MiB": gzip.compress(LINES[0].encode() + b"\n" + b"x" * (20 << 20)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_gets_a_message_that_names_the_cause(root, message):
    with pytest.raises(bmfkit.DataError, match=message):
        read(root, REFUSED[message])


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(**{"eo.csv": content})])
def test_a_file_that_unpacks_without_bound_is_refused(root, monkeypatch, pack):
    monkeypatch.setattr(archive, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    with pytest.raises(bmfkit.DataError, match="unpacks to more than"):
        read(root, pack(TEXT.encode() + b"\n" * (8 << 20)))


def test_two_stray_quotes_do_not_merge_rows(root):
    lines = [
        *LINES[:6],
        LINES[6].replace(",", ',"', 1),
        LINES[7],
        '",'.join(LINES[8].split(",", 2)).replace('",', ",", 1),
        *LINES[9:],
    ]
    reader = RawReader([write("\n".join(lines).encode(), root / "eo.csv")], strict=True)
    assert reader.read().collect()["EIN"].to_list() == [ein for ein in CLEAN["EIN"] if ein != CLEAN["EIN"][5]]
    assert [exclusion.line for exclusion in reader.exclusions] == [7]


BODY = organizations(25).write_csv(include_header=False)
damages = st.lists(
    st.tuples(
        st.integers(0, len(BODY) - 1),
        st.sampled_from([0, 0, 1, 3, 30]),
        st.sampled_from(["", '"', '"', ',"', '",', ",", "\n", "x"]),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.slow
@settings(max_examples=150)
@given(damages=damages)
def test_random_damage_never_drops_merges_or_pads_a_row(root, damages):
    body = BODY
    for position, deleted, inserted in damages:
        body = body[:position] + inserted + body[position + deleted :]
    lines = dict(enumerate(body.split("\n"), 2))
    reader = RawReader([write(f"{LINES[0]}\n{body}".encode(), root / "eo.csv")], strict=True)
    try:
        kept = reader.read().collect()
    except bmfkit.DataError as error:
        assert "cut short" in str(error)
        assert not body.endswith("\n")
        return
    numbers = reader.places(pl.Series(range(kept.height), dtype=pl.UInt32))["line"].to_list()
    excluded = [exclusion.line for exclusion in reader.exclusions]
    assert sorted(numbers + excluded) == [number for number, line in lines.items() if line.strip(", ")]
    for number, row in zip(numbers, kept.rows(named=True), strict=True):
        fields = next(csv.reader([lines[number]], strict=True))
        assert len(fields) == len(IRS_COLUMNS)
        assert row["NAME"] == (fields[1].strip() or None)
        assert row["SORT_NAME"] == (fields[-1].strip() or None)


@pytest.mark.slow
@pytest.mark.parametrize("vintage", ["1995-08", "1996-06"])
def test_the_two_digit_years_of_old_rulings_are_read(build, vintage):
    build(as_legacy(edit(edit(organizations(3), range(3), RULING="9412"), [1], RULING="312")), vintage)
    assert bmfkit.load()["ruling_date"].cast(pl.String).to_list() == ["1994-12-01", "1903-12-01", "1994-12-01"]
