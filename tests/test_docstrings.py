"""Every public call has a complete docstring, and its example runs."""

import doctest
import inspect
import re
import runpy
import shutil

import polars as pl
import pytest
from factory import TESTS

import bmfkit

CALLS = [name for name in bmfkit.__all__ if inspect.isfunction(getattr(bmfkit, name))]
CLASSES = [name for name in bmfkit.__all__ if inspect.isclass(getattr(bmfkit, name))]
CLASSES_WITH_EXAMPLES = [name for name in CLASSES if ">>>" in getattr(bmfkit, name).__doc__]
each_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The made-up sample of all three datasets, and the month before it."""
    root = bmfkit.run(sample=True, root=tmp_path_factory.mktemp("docstrings")).root
    runpy.run_path(TESTS.parent / "notebooks/made_up_year.py")["write_months"](root / "months")
    bmfkit.run(source=root / "months/2026-03.csv", root=root)
    return root


@each_call
def test_the_docstring_has_every_section(name):
    sections = re.findall(r"^(\w+):$", inspect.getdoc(getattr(bmfkit, name)), re.M)
    has_arguments = bool(inspect.signature(getattr(bmfkit, name)).parameters)
    assert sections == [*(["Args"] if has_arguments else []), "Returns", "Raises", "Example"]


@each_call
def test_the_docstring_explains_each_argument(name):
    call = getattr(bmfkit, name)
    arguments = inspect.getdoc(call).partition("Args:")[2].partition("Returns:")[0]
    explained = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, *]+):", arguments, re.M)))
    expected = set(inspect.signature(call).parameters)
    if "filters" in explained:  # they are explained together
        expected = inspect.signature(inspect.unwrap(call)).parameters
    assert sorted(explained) == sorted(expected)


@pytest.mark.parametrize("name", CALLS + CLASSES_WITH_EXAMPLES)
@pytest.mark.slow
@pytest.mark.xdist_group("docstrings")
def test_the_example_runs(name, workspace, root):
    shutil.copytree(workspace, root, dirs_exist_ok=True)
    text = inspect.getdoc(getattr(bmfkit, name))
    example = doctest.DocTestParser().get_doctest(text, {"bmfkit": bmfkit, "pl": pl}, name, None, 0)
    assert example.examples
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
