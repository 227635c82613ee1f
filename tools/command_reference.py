"""Write docs/reference/commands.md from the text of each command's `--help`."""

import inspect
from contextlib import nullcontext
from types import SimpleNamespace

import typer
from markdown_text import prose, table

from bmfkit.cli import JOBS, app
from bmfkit.cli.shared_options import ENDPOINTS, FILTERS

COMMANDS = typer.main.get_command(app).commands
#: A command that has every option of one of these groups links to the group instead of repeating it.
OPTION_GROUPS = {"filter": FILTERS, "endpoint": ENDPOINTS}


def commands() -> str:
    """Document each command, under the headings of `bmfkit --help`."""
    contents = [(job, ", ".join(f"[`{name}`](#{name})" for name in names)) for job, names in JOBS.items()]
    parts = [table(["Task", "Commands"], contents)]
    for job, names in JOBS.items():
        parts.append(f"## {job}")
        parts += map(entry, names)
    return "\n\n".join(parts)


def shared_options() -> str:
    parts = []
    for group, command in (("filter", "export"), ("endpoint", "run")):
        rows = {name: row for name, row in option_rows(command).items() if name in OPTION_GROUPS[group]}
        parts += [f"### {group.title()} options", table(["Option", "Meaning"], rows.values())]
    return "\n\n".join(parts)


def entry(name: str) -> str:
    command = COMMANDS[name]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = ["bmfkit", name]
    usage += [each.metavar if each.required else f"[{each.metavar.strip('[]')}]" for each in arguments]
    rows = option_rows(name)
    groups = [group for group, members in OPTION_GROUPS.items() if set(members) <= set(rows)]
    omitted = {"help"}.union(*(OPTION_GROUPS[group] for group in groups))
    parts = [
        f"### {name}",
        f"```text\n{' '.join(usage)} [OPTIONS]\n```",
        *map(paragraph, inspect.cleandoc(command.help).split("\n\n")),
        table(["Option", "Meaning"], [row for option, row in rows.items() if option not in omitted]),
    ]
    parts += [f"This command also takes the [{group} options](#{group}-options)." for group in groups]
    return "\n\n".join(parts)


def paragraph(text: str) -> str:
    """Convert a paragraph of help. A backspace at its start tells typer to keep its lines as they are."""
    return f"```text{text[1:]}\n```" if text.startswith("\b") else prose(text)


def option_rows(name: str) -> dict[str, tuple[str, str]]:
    """Return the usage and meaning of each argument and option as `--help` shows them, by its name in Python."""
    records = []
    recorder = SimpleNamespace(section=nullcontext, write_dl=records.extend)
    COMMANDS[name].format_options(typer.Context(COMMANDS[name]), recorder)
    return {usage.split()[0].lstrip("-").replace("-", "_"): (f"`{usage}`", prose(text)) for usage, text in records}
