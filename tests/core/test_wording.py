from bmfkit.core.wording import clipped, counted, listed, printable


def test_a_count_agrees_with_its_noun():
    assert counted(1, "row") == "1 row"
    assert counted(1200, "row") == "1,200 rows"
    assert counted(0, "row has", "rows have") == "0 rows have"


def test_a_long_list_is_cut_unless_only_one_item_would_go():
    assert listed("abc", most=2) == "a, b, c"
    assert listed("abcd", most=2) == "a, b and 2 more"


def test_long_text_keeps_its_start_and_its_end():
    assert clipped("a" * 60) == "a" * 60
    assert clipped("a" * 50 + "b" * 50) == "a" * 40 + " ... " + "b" * 15


def test_control_characters_are_replaced_but_line_breaks_stay():
    assert printable("a\x1b[2J\tb\n") == "a [2J\tb\n"
