"""Rewrite the parts of docs/ between <!-- generated: NAME --> and <!-- end -->."""

import inspect
import re
from pathlib import Path

import typer

import bmfkit
from bmfkit.cli import app
from bmfkit.cli.options import ENDPOINTS, FILTERS
from bmfkit.datasets.bmf.gates import GATES
from bmfkit.transforms.dictionary import described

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


def gates() -> str:
    rows = [(f"`{gate.name}`", gate.severity, f"{gate.tolerance:g}", summary(gate.test)) for gate in GATES]
    return table(["Gate", "Severity", "Tolerance", "Passes if"], rows)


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
    parts = {part.__name__: part for part in (columns, gates, library, commands)}
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{parts[found[2]]()}\n{found[3]}",
        page,
        flags=re.S,
    )


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
