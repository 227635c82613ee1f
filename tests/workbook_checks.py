"""Checks of a workbook's XML, for the faults that Excel refuses or repairs. Excel itself cannot be run in tests."""

import posixpath
from contextlib import contextmanager
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from bmfkit.formats import overwrite

TYPES = "[Content_Types].xml"
RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
SPACE = "{http://www.w3.org/XML/1998/namespace}space"


@pytest.fixture(autouse=True)
def check_written_workbooks(monkeypatch):
    """Check every workbook that bmfkit writes during a test, just before it is put in place."""
    atomic = overwrite.atomic

    @contextmanager
    def checked(target):
        with atomic(target) as temporary:
            yield temporary
            if target.suffix.lower() == ".xlsx":
                assert find_faults(temporary) == []

    monkeypatch.setattr(overwrite, "atomic", checked)


def find_faults(path):
    with ZipFile(path) as archive:
        names = archive.namelist()
        xml_names = [name for name in names if name.endswith((".xml", ".rels", ".vml"))]
        parts = {name: ElementTree.fromstring(archive.read(name)) for name in xml_names}
    faults = [f"{name} is in the zip twice" for name in set(names) if names.count(name) > 1]
    faults += check_content_types(parts[TYPES], names)
    for name, part in parts.items():
        if name.endswith(".rels"):
            faults += check_targets(name, part, names)
        else:
            folder, file = posixpath.split(name)
            faults += check_elements(name, part, parts.get(f"{folder}/_rels/{file}.rels", []))
    return faults


def check_content_types(types, names):
    typed = {entry.get("PartName", "").lstrip("/") for entry in types} - {""}
    extensions = {entry.get("Extension") for entry in types} - {"xml"}  # Excel needs the exact type of an XML part
    for name in typed.difference(names):
        yield f"{name} has a content type, but is missing"
    for name in set(names) - typed - {TYPES}:
        if name.rpartition(".")[2] not in extensions:
            yield f"{name} has no content type"


def check_targets(name, relationships, names):
    if len({each.get("Id") for each in relationships}) < len(relationships):
        yield f"{name} repeats an id"
    folder = posixpath.dirname(posixpath.dirname(name))
    for each in relationships:
        target = posixpath.normpath(posixpath.join(folder, each.get("Target"))).lstrip("/")
        if each.get("TargetMode") != "External" and target not in names:
            yield f"{name}: there is no part {target}"


def check_elements(name, part, relationships):
    ids = {each.get("Id") for each in relationships}
    for element in part.iter():
        for attribute, value in element.items():
            if attribute.startswith(RELATIONSHIP) and value not in ids:
                yield f"{name} has no relationship {value}"
            if attribute in ("connectionId", "queryTableFieldId") or (attribute, value) == ("tableType", "queryTable"):
                yield f"{name} has {attribute}, but bmfkit writes no queries or connections"
        text = element.text or ""
        if element.tag == f"{MAIN}t" and text != text.strip() and element.get(SPACE) != "preserve":
            yield f"{name}: the spaces in {text!r} are not preserved"


def edit_part(path, part, old, new):
    """Replace text in one part of a workbook."""
    with ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in contents[part]
    contents[part] = contents[part].replace(old.encode(), new.encode(), 1)
    with ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
