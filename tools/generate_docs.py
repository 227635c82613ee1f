"""Refresh the manual: the parts between <!-- generated: NAME --> and <!-- end -->, and the output of each example.

Usage: python tools/generate_docs.py [PAGE ...]
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import yaml
from api_reference import bundled_transforms, filter_arguments, library, transform_tools
from command_reference import commands, shared_options
from markdown_text import summary, table
from run_examples import ExampleError, with_outputs

from bmfkit.datasets.registry import DATASETS, PUB78, REVOCATIONS
from bmfkit.grantees.rules import REMARKS, RULES
from bmfkit.lookups import bundled
from bmfkit.query.fields import SHORT_NAMES
from bmfkit.query.filter_spec import FILTER_HELP
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.recipe import columns_of

PROJECT = Path(__file__).resolve().parent.parent
PAGES = [PROJECT / "README.md", PROJECT / "lookups/README.md", *sorted(PROJECT.glob("docs/**/*.md"))]


def columns() -> str:
    sections = []
    for (stage,), rows in described().group_by("stage", maintain_order=True):
        listed = rows.select("name", "type", "description", "source_columns").rows()
        transforms = ", ".join(f"`{name}`" for name in rows["transform"].unique(maintain_order=True))
        body = table(["Column", "Type", "Meaning", "From"], [(f"`{name}`", *rest) for name, *rest in listed])
        sections.append(f"## The {stage} stage\n\n`transform_{stage}` is {transforms}.\n\n{body}")
    return "\n\n".join(sections)


def list_columns() -> str:
    sections = []
    for dataset in (PUB78, REVOCATIONS):
        columns = columns_of(dataset.stages[0].recipes())
        body = table(
            ["Column", "Type", "Meaning"], [(f"`{each.name}`", each.dtype, each.description) for each in columns]
        )
        sections.append(f"### {dataset.name}\n\n{body}")
    return "\n\n".join(sections)


def filters() -> str:
    return table(["Filter", "Takes"], [(f"`{name}`", each.text) for name, each in FILTER_HELP.items()])


def short_names() -> str:
    rows = [
        (f"`{name}`", short.description, f"`{name}_label`" if short.has_label else "")
        for name, short in SHORT_NAMES.items()
    ]
    return table(["Name", "Value", "Name of its label"], rows)


def bands() -> str:
    rows = []
    for name, short in SHORT_NAMES.items():
        if short.bands:
            forms = zip(short.bands.labels, short.bands.shorthands, strict=True)
            rows += [(f"`{name}`", label, f"`{shorthand}`") for label, shorthand in forms]
    return table(["Name", "Label", "Shorter form"], rows)


def gates() -> str:
    datasets_by_gate = defaultdict(list)
    for dataset in DATASETS.values():
        for gate in dataset.gates:
            cells = (f"`{gate.name}`", gate.severity, f"{gate.tolerance:g}", summary(gate.test))
            datasets_by_gate[cells].append(dataset.name)
    rows = []
    for cells, names in datasets_by_gate.items():
        datasets = "all" if len(names) == len(DATASETS) else ", ".join(names)
        rows.append((*cells, datasets))
    return table(["Gate", "Severity", "Tolerance", "Passes if", "Datasets"], rows)


def rules() -> str:
    rows = [(rule.condition, f"`{rule.standing}`", f"`{rule.code}`", rule.advice) for rule in RULES]
    return table(["If", "Standing", "Reason", "What to do"], rows)


def remarks() -> str:
    return table(["Remark", "If"], [(f"`{remark.code}`", remark.condition) for remark in REMARKS])


def giving() -> str:
    classes = bundled("grantee_class").group_by("foundation_giving", "daf_giving", maintain_order=True).agg("code")
    rows = [(", ".join(codes), foundation, fund) for foundation, fund, codes in classes.rows()]
    headings = ["Foundation code, or class in Publication 78", "A private foundation", "A donor-advised fund"]
    return table(headings, rows).replace("none, trust", "not a 501(c)(3)")


def contents() -> str:
    """List the sections of the site's navigation, which GitHub does not show."""
    rows = []
    for item in yaml.safe_load((PROJECT / "mkdocs.yml").read_text())["nav"]:
        if isinstance(item, dict):
            [(section, pages)] = item.items()
            if isinstance(pages, list):
                rows.append((section, " · ".join(map(page_link, pages))))
    return table(["Section", "Pages"], rows)


def page_link(page: str) -> str:
    link = page if (PROJECT / "docs" / page).exists() else f"../{page}"
    title = (PROJECT / "docs" / link).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{title}]({link})"


PARTS = [columns, list_columns, gates, rules, remarks, giving, contents, commands, shared_options]
PARTS += [filters, short_names, bands, library, filter_arguments, bundled_transforms, transform_tools]


def refreshed(page: str) -> str:
    """Return the page with each generated part replaced by the output of the function that has its name."""
    parts = {part.__name__: part for part in PARTS}
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n{parts[found[2]]()}\n\n{found[3]}",
        page,
        flags=re.S,
    )


def main(pages: list[Path]) -> int:
    exit_code = 0
    for path in pages:
        before = path.read_text(encoding="utf-8")
        try:
            after = with_outputs(refreshed(before))
        except ExampleError as error:
            print(f"{path}: {error}", file=sys.stderr)
            exit_code = 1
            continue
        if path.read_text(encoding="utf-8") != before:
            print(f"{path} was edited while its examples ran. Run this again.", file=sys.stderr)
            exit_code = 1
        elif after != before:
            path.write_text(after, encoding="utf-8")
            print(f"Updated {path}")
    return exit_code


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]] or PAGES))
