"""Rewrite the parts of docs/ between <!-- generated: NAME --> and <!-- end -->."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import typer

import bmfkit
from bmfkit.cli import app
from bmfkit.cli.shared_options import ENDPOINTS, FILTERS
from bmfkit.datasets.registry import DATASETS, PUB78, REVOCATIONS
from bmfkit.grantees.rules import REMARKS, RULES
from bmfkit.lookups import bundled
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.recipe import columns_of

DOCS = Path(__file__).parent.parent / "docs"


def table(headings: list[str], rows) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(str(cell).replace('|', '&#124;') for cell in line)} |" for line in lines)


def summary(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split("\n\n")[0].split())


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
    users = defaultdict(list)
    for dataset in DATASETS.values():
        for gate in dataset.gates:
            users[f"`{gate.name}`", gate.severity, f"{gate.tolerance:g}", summary(gate.test)].append(dataset.name)
    rows = [(*gate, "all" if len(names) == len(DATASETS) else ", ".join(names)) for gate, names in users.items()]
    return table(["Gate", "Severity", "Tolerance", "Passes if", "Datasets"], rows)


def rules() -> str:
    rows = [(rule.condition, f"`{rule.standing}`", f"`{rule.code}`", rule.advice or "Fetch it.") for rule in RULES]
    return table(["If", "Standing", "Reason", "What to do"], rows)


def remarks() -> str:
    return table(["Remark", "If"], [(f"`{remark.code}`", remark.condition) for remark in REMARKS])


def giving() -> str:
    alike = bundled("grantee_class").group_by("foundation_giving", "daf_giving", maintain_order=True)
    rows = [(", ".join(codes), *duties) for *duties, codes in alike.agg("code").rows()]
    return table(
        ["Foundation code, or class in Publication 78", "A private foundation", "A donor-advised fund"], rows
    ).replace("none", "no 501(c)(3)")


def library() -> str:
    rows = []
    for name in bmfkit.__all__:
        if inspect.isfunction(value := getattr(bmfkit, name)):
            parameters = inspect.signature(value).parameters.values()
            shown = [
                f"**{each.name}"
                if each.kind == each.VAR_KEYWORD
                else each.name + "=" * (each.default is not each.empty)
                for each in parameters
            ]
            rows.append((f"`{name}({', '.join(shown)})`", summary(value)))
        elif inspect.isclass(value):
            rows.append((f"`{name}`", summary(value)))
    return table(["Name", "What it does"], rows)


def commands() -> str:
    rows = []
    for name, command in typer.main.get_command(app).commands.items():
        parameters = {each.name: each for each in command.params if not getattr(each, "hidden", False)}
        bundles = {
            label: names
            for label, names in (("filters", FILTERS), ("endpoints", ENDPOINTS))
            if set(names) <= set(parameters)
        }
        own = [each for key, each in parameters.items() if not any(key in names for names in bundles.values())]
        arguments = [each.name.upper() for each in own if not each.opts[0].startswith("-")]
        options = [f"`{(each.secondary_opts or each.opts)[0]}`" for each in own if each.opts[0].startswith("-")]
        rows.append((f"`{' '.join([name, *arguments])}`", summary(command.callback), ", ".join([*options, *bundles])))
    return table(["Command", "What it does", "Options"], rows)


def refreshed(page: str) -> str:
    parts = {part.__name__: part for part in (columns, list_columns, gates, rules, remarks, giving, library, commands)}
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{parts[found[2]]()}\n{found[3]}",
        page,
        flags=re.S,
    )


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
