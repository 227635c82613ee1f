"""Write docs/reference/api.md from the signatures and docstrings of the public names.

This reads the imported objects and not their source, because decorators supply some of the signatures.
"""

import inspect
import re
import textwrap
import types
import typing
from functools import cached_property

from markdown_text import prose, summary, table

import bmfkit
from bmfkit import transforms
from bmfkit.query.filter_spec import FILTER_HELP, FILTER_TYPES

#: The sections of the page. A name goes under the most specific module here that contains its definition.
SECTIONS = {
    "Query one month": ["query", "factsheet"],
    "Work with your own list": ["lists", "grantees"],
    "Compare months": ["timeline"],
    "Build months": ["pipeline", "operations.backfill", "download", "core.progress", "workspace.run_log"],
    "Check data quality": ["quality", "operations.validate", "operations.preview"],
    "Manage the workspace": ["operations"],
    "Look up columns, codes and citations": ["query.reference", "query.citation"],
    "Transform a file without a workspace": ["datasets", "transforms"],
    "Errors and warnings": ["core.errors"],
}
#: Members that only bmfkit's own modules use.
INTERNAL = {
    "Column": {"nullable"},
    "Endpoints": {"chosen", "with_settings"},
    "Recipe": {"optional", "sources", "tables_of", "carried", "computed_types", "add_to"},
    "Report": {"of_unreadable", "stored_with"},
    "RunResult": {"of", "label"},
}
LINE_WIDTH = 100


def library() -> str:
    """Document the names in `bmfkit`, after a table that links to each."""
    names_by_section = {section: [] for section in SECTIONS}
    for name in sorted(bmfkit.__all__, key=lambda name: (name[0].isupper(), name)):
        value = getattr(bmfkit, name)
        if not inspect.ismodule(value):
            names_by_section[section_of(value)].append(name)

    contents = []
    parts = []
    for section, names in names_by_section.items():
        links = [f"[`{name}`](#{'class-' if name[0].isupper() else ''}{name.lower()})" for name in names]
        contents.append((section, ", ".join(links)))
        parts.append(f"## {section}")
        parts += [entry(name, getattr(bmfkit, name), "bmfkit") for name in names]
    return "\n\n".join([table(["Task", "Calls and classes"], contents), *parts])


def section_of(value: object) -> str:
    sections = {module: section for section, modules in SECTIONS.items() for module in modules}
    containing = [module for module in sections if f"{value.__module__}.".startswith(f"bmfkit.{module}.")]
    if not containing:
        raise LookupError(f"Add the module {value.__module__} to SECTIONS in {__file__}.")
    return sections[max(containing, key=len)]


def filter_arguments() -> str:
    rows = [(f"`{name}`", f"`{type_text(FILTER_TYPES[name])}`", prose(each.text)) for name, each in FILTER_HELP.items()]
    return table(["Filter", "Type", "Meaning"], rows)


def bundled_transforms() -> str:
    names = [name for name in transforms.__all__ if name.startswith("transform_")]
    return table(["Transform", "What it does"], [(f"`{name}`", summary(getattr(transforms, name))) for name in names])


def transform_tools() -> str:
    parts = []
    for name in sorted(transforms.__all__, key=lambda name: (name.isupper(), name)):
        value = getattr(transforms, name)
        if isinstance(value, transforms.Rule):
            parts.append(f"### transforms.{name}\n\nA `Rule` that the value {value.name}.")
        elif not name.startswith("transform_"):
            parts.append(entry(name, value, "bmfkit.transforms"))
    return "\n\n".join(parts)


def entry(name: str, value: object, module: str) -> str:
    title = f"{module}.{name}".removeprefix("bmfkit.")
    if not inspect.isclass(value):
        return f"### {title}\n\n{signature_block(f'{module}.{name}', value)}\n\n{docstring(value)}"

    bases = [base.__name__ for base in value.__bases__ if base is not object]
    lines = [f"class {module}.{name}({', '.join(bases)})" if bases else f"class {module}.{name}"]
    for field, annotation in inspect.get_annotations(value).items():
        default = vars(value).get(field, inspect.Parameter.empty)
        if not field.startswith("_"):
            lines.append(f"    {declaration(field, annotation, default)}")
    parts = [f"### class {title}", code_block("\n".join(lines)), docstring(value)]
    for member_name, member in vars(value).items():
        if member_name.startswith("_") or member_name in INTERNAL.get(name, ()):
            continue
        path = f"{name}.{member_name}"
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            returns = inspect.signature(getter).return_annotation
            parts += [f"#### {path}", code_block(declaration(path, returns)), docstring(member)]
        elif inspect.isroutine(member):
            method = getattr(value, member_name)
            parts += [f"#### {path}", signature_block(path, method), docstring(method)]
    return "\n\n".join(filter(None, parts))


def signature_block(name: str, function: object) -> str:
    """Show a signature. A function that takes every filter shows **filters in place of their names."""
    signature = inspect.signature(function)
    takes_filters = set(FILTER_TYPES) <= set(signature.parameters)
    shown = []
    is_after_star = False
    for each in signature.parameters.values():
        if each.name == "self" or (takes_filters and each.name in FILTER_TYPES):
            continue
        if each.kind == each.KEYWORD_ONLY and not is_after_star:
            shown.append("*")
        is_after_star = each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        shown.append(declaration(stars + each.name, each.annotation, each.default))
    if takes_filters:
        shown.append("**filters")
    returns = type_text(signature.return_annotation)
    text = f"{name}({', '.join(shown)}) -> {returns}"
    if len(text) > LINE_WIDTH:
        text = "\n".join([f"{name}(", *(f"    {each}," for each in shown), f") -> {returns}"])
    return code_block(text)


def declaration(name: str, annotation: object, default: object = inspect.Parameter.empty) -> str:
    text = f"{name}: {type_text(annotation)}"
    return text if default is inspect.Parameter.empty else f"{text} = {default!r}"


def code_block(code: str) -> str:
    return f"```py\n{code}\n```"  # A `python` block would be run as an example.


def type_text(annotation: object) -> str:
    """Write a type without module names, and in the same way under every version of Python."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(type_text, arguments)))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin:
        return f"{type_text(origin)}[{', '.join(map(type_text, arguments))}]"
    if isinstance(annotation, list):  # the arguments of a Callable
        return f"[{', '.join(map(type_text, annotation))}]"
    if isinstance(annotation, typing.ForwardRef):
        return annotation.__forward_arg__
    if annotation is types.NoneType:
        return "None"
    if annotation is Ellipsis:
        return "..."
    return getattr(annotation, "__name__", str(annotation))


def docstring(documented: object) -> str:
    """Convert a docstring in Google's style to Markdown."""
    introduction, *sections = re.split(r"^(\w+):\n", inspect.getdoc(documented) or "", flags=re.M)
    parts = [prose(introduction.strip())]
    for heading, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        parts.append(f"**{'Arguments' if heading == 'Args' else heading}**")
        if heading in ("Args", "Attributes", "Raises"):
            parts.append("\n".join(map(list_item, re.split(r"\n+(?=\S)", body))))
        else:
            text, prompt, example = body.partition(">>>")
            parts.append(prose(text.strip()))
            if prompt:
                parts.append(f"```pycon\n{prompt}{example}\n```")
    return "\n\n".join(filter(None, parts))


def list_item(item: str) -> str:
    """Convert an item such as `vintage, as_of: The month to use.`"""
    names, _, text = item.partition(":")
    if names == "**filters":  # The page lists the filters once.
        return f"- [`**filters`](#filters): {prose(' '.join(text.partition('- `')[0].split()))}"
    return f"- `{names.replace(', ', '`, `')}`: {prose(' '.join(text.split()))}"
