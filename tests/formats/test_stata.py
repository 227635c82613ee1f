from bmfkit.formats.stata import variable_names


def test_a_long_name_that_already_ends_in_a_number_gets_the_next_free_one():
    stem = "x" * 30
    assert variable_names([f"{stem}_2a", f"{stem}_2b"]) == [f"{stem}_2", f"{stem}_3"]
