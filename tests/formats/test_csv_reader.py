"""The lenient mode, for a user's own list. tests/datasets covers the strict mode."""

import pytest
from user_files import FILES, A, B, C, own_columns, text_file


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
@pytest.mark.filterwarnings("ignore:.*more cells than headings:bmfkit.BmfWarning")
def test_irregular_lines_in_a_list_become_rows(sample, text, names, expected):
    table = own_columns(text_file(text))
    assert table.columns == names
    assert table.rows() == expected


def test_a_stray_quote_keeps_its_text(sample):
    assert own_columns(FILES / "stray_quote.csv")["link"][0] == 'https://example.org/?q="roses"&p=1'


def test_a_list_with_no_header_keeps_a_repeat_of_its_first_row(sample):
    table = own_columns(text_file(f"{A},One\n{B},Two\n{A},One\n"))
    assert table.to_series().to_list() == [A, B, A]
