"""Names in either Unicode normal form."""

import unicodedata

from factory import rows

import bmfkit


def test_decomposed_accents_give_the_same_names():
    names = [{"NAME": unicodedata.normalize(form, "CAFÉ NIÑOS INC")} for form in ("NFC", "NFD")]
    result = bmfkit.transform(rows(*names)).select("org_name_join", "org_name_display")
    assert result.rows() == [("CAFÉ NIÑOS", "Café Niños")] * 2
