"""The filters' one definition reaches signatures, tab completion, docstrings and options."""

import inspect
from typing import get_args

import jedi
import pytest
import typer
from IPython.core.completer import IPCompleter, provisionalcompleter

import bmfkit
from bmfkit.cli import app
from bmfkit.datasets.registry import DATASETS
from bmfkit.query.filter_spec import FILTER_HELP, Kind
from bmfkit.query.load import DatasetName
from bmfkit.transforms.classification import KINDS

FUNCTIONS = [name for name in bmfkit.__all__ if inspect.isfunction(getattr(bmfkit, name))]
CALLS = [name for name in FUNCTIONS if "filters" in inspect.signature(inspect.unwrap(getattr(bmfkit, name))).parameters]
each_call = pytest.mark.parametrize("name", CALLS)


@each_call
@pytest.mark.slow
def test_jedi_completes_every_filter(name, jedi_cache):
    completions = jedi.Interpreter(f"bmfkit.{name}(", [{"bmfkit": bmfkit}]).complete()
    assert {f"{each}=" for each in [*FILTER_HELP, "root"]} <= {completion.name for completion in completions}


@each_call
@pytest.mark.slow
def test_ipython_completes_a_partly_typed_filter(name, jedi_cache):
    typed = f"bmfkit.{name}(min_"
    completer = IPCompleter(namespace={"bmfkit": bmfkit}, debug=True)  # otherwise IPython hides jedi's errors
    with provisionalcompleter():
        offered = {completion.text for completion in completer.completions(typed, len(typed))}
    assert {f"{each}=" for each in FILTER_HELP if each.startswith("min_")} <= offered


@each_call
def test_an_unknown_filter_is_an_error_with_a_suggestion(name):
    with pytest.raises(bmfkit.UsageError, match=r"Unknown filter 'min_asets'\. Did you mean min_assets"):
        getattr(bmfkit, name)(min_asets=1)


def test_the_command_has_an_option_for_every_filter():
    options = {each.name: each.help for each in typer.main.get_command(app).commands["count"].params}
    for name, help in FILTER_HELP.items():
        assert options[name].startswith(help.text)


def test_the_kinds_are_those_that_the_transform_assigns():
    assert get_args(Kind) == tuple(KINDS)


def test_the_dataset_names_are_those_of_the_registry():
    assert get_args(DatasetName) == tuple(DATASETS)


@each_call
def test_the_docstring_lists_every_filter(name):
    for filter_name, help in FILTER_HELP.items():
        assert f"`{filter_name}`: {help.text}" in getattr(bmfkit, name).__doc__
