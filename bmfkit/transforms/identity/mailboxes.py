"""Post office boxes and rural routes, in the forms of USPS Publication 28."""

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import EDGE, any_of

PO_BOX = "(?:^|[ -])PO BOX(?: |$)"
RURAL_ROUTE = "^(?:RR|HC)(?: [0-9]| BOX |$)|[ -](?:RR|HC) (?:[0-9]+ )?BOX |^(?:ROUTE [0-9]|STAR ROUTE(?: [A-Z])?)$"


def standard_mailboxes(recipe: Recipe, line: pl.Expr) -> pl.Expr:
    """Respell the boxes and routes in a line that ends with a space."""

    def words(kind: str) -> str:
        return any_of(recipe.table("street_word", kind=kind)["spelling"])

    number, box = "[ #-]*0*([0-9]+)", "[ -]*(?:BOX|BX|BUZON)[ #-]*"
    spellings = recipe.table("street_word").filter(pl.col("kind").str.contains("_(?:box|route)$"))["spelling"]
    has_one = line.str.contains(
        f"(?:^|[^A-Z]){words('po_box')}|PO BOX|{EDGE}{any_of(spellings)}[ #-]*[0-9]|^{words('bare_box')}"
    )
    filed = line
    # HC-06 BOX 9, RURAL ROUTE 3
    for kind, route in (("contract_route", "HC"), ("rural_route", "RR")):
        line = line.str.replace(f"(^| ){words(kind)}{number}{box}", f"${{1}}{route} ${{2}} BOX ")
        line = line.str.replace(f"^{words(kind)}{number} ", f"{route} ${{1}} ")
    standard = (
        line.str.replace(f"^{words('bare_route')}[ #-]*0*([0-9]){box}", "RR ${1} BOX ")  # higher ones are highways
        .str.replace(f"^{words('bare_box')}[ #-]+([A-Z]?-?[0-9][^ ]* |[A-Z] $)", "PO BOX $1")
        .str.replace_all("([A-Z0-9])PO BOX ([0-9])", "$1 PO BOX $2")
        .str.replace_all(f"{EDGE}{words('po_box')}(?: BOX)?(?:[ #-]*([0-9])| )", "PO BOX $1")
    )
    return pl.when(has_one).then(standard).otherwise(filed)
