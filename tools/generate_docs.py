"""Refresh the manual: the parts between <!-- generated: NAME --> and <!-- end -->, and the output of each example.

Usage: python tools/generate_docs.py [PAGE ...]
"""

import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import typer
from run_examples import ExampleError, with_outputs

import bmfkit
from bmfkit.cli import app
from bmfkit.cli.shared_options import ENDPOINTS, FILTERS
from bmfkit.datasets.registry import DATASETS, PUB78, REVOCATIONS
from bmfkit.grantees.rules import REMARKS, RULES
from bmfkit.lookups import bundled
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.recipe import columns_of

PROJECT = Path(__file__).resolve().parent.parent
PAGES = [PROJECT / "README.md", PROJECT / "lookups/README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
OPTION_GROUPS = {"filters": FILTERS, "endpoints": ENDPOINTS}


def table(headings: list[str], rows) -> str:
    lines = []
    for row in [headings, ["---"] * len(headings), *rows]:
        cells = [str(cell).replace("|", "&#124;") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def summary(documented: object) -> str:
    """Return the first paragraph of a docstring, on one line."""
    first_paragraph = (inspect.getdoc(documented) or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())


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
    rows = [(rule.condition, f"`{rule.standing}`", f"`{rule.code}`", rule.advice or "Fetch it.") for rule in RULES]
    return table(["If", "Standing", "Reason", "What to do"], rows)


def remarks() -> str:
    return table(["Remark", "If"], [(f"`{remark.code}`", remark.condition) for remark in REMARKS])


def giving() -> str:
    classes = bundled("grantee_class").group_by("foundation_giving", "daf_giving", maintain_order=True).agg("code")
    rows = [(", ".join(codes), foundation, fund) for foundation, fund, codes in classes.rows()]
    headings = ["Foundation code, or class in Publication 78", "A private foundation", "A donor-advised fund"]
    return table(headings, rows).replace("none, trust", "not a 501(c)(3)")


def library() -> str:
    rows = []
    for name in bmfkit.__all__:
        value = getattr(bmfkit, name)
        if inspect.isfunction(value):
            rows.append((f"`{name}({parameters_text(value)})`", summary(value)))
        elif inspect.isclass(value):
            rows.append((f"`{name}`", summary(value)))
    return table(["Name", "What it does"], rows)


def parameters_text(function) -> str:
    """List a function's parameters. A function that takes every filter shows **filters instead of their names."""
    parameters = inspect.signature(function).parameters
    takes_filters = set(FILTERS) <= set(parameters)
    shown = []
    for name, parameter in parameters.items():
        if takes_filters and name in FILTERS:
            continue
        if parameter.kind == parameter.VAR_KEYWORD:
            shown.append(f"**{name}")
        elif parameter.default is parameter.empty:
            shown.append(name)
        else:
            shown.append(f"{name}=")
    if takes_filters:
        shown.append("**filters")
    return ", ".join(shown)


def commands() -> str:
    rows = []
    for name, command in typer.main.get_command(app).commands.items():
        parameters = {each.name: each for each in command.params if not getattr(each, "hidden", False)}
        # A command that has every option of a group shows the group's name instead.
        groups = [group for group, members in OPTION_GROUPS.items() if set(members) <= set(parameters)]
        grouped = {member for group in groups for member in OPTION_GROUPS[group]}
        usage = [name]
        options = []
        for parameter in parameters.values():
            if parameter.name in grouped:
                continue
            if parameter.opts[0].startswith("-"):
                flags = parameter.secondary_opts or parameter.opts  # Prefer --no-strict to --strict.
                options.append(f"`{flags[0]}`")
            else:
                usage.append(parameter.name.upper())
        rows.append((f"`{' '.join(usage)}`", summary(command.callback), ", ".join([*options, *groups])))
    return table(["Command", "What it does", "Options"], rows)


def refreshed(page: str) -> str:
    """Return the page with each generated part replaced by the output of the function that has its name."""
    parts = {part.__name__: part for part in (columns, list_columns, gates, rules, remarks, giving, library, commands)}
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{parts[found[2]]()}\n{found[3]}",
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
