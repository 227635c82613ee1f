"""The filing stage: which annual returns the organization must file."""

from bmfkit.transforms.codes import code_and_label
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import Recipe, code_transform


@code_transform
def transform_bmf_filing_requirement_code(recipe: Recipe) -> list[Column]:
    """Label which Form 990 is due."""
    return code_and_label(recipe, "FILING_REQ_CD", "filing_requirement_code", "Which Form 990 is due, if any.")


@code_transform
def transform_bmf_pf_filing_requirement_code(recipe: Recipe) -> list[Column]:
    """Label whether a Form 990-PF is due."""
    return code_and_label(recipe, "PF_FILING_REQ_CD", "pf_filing_requirement_code", "Whether a Form 990-PF is due.")
