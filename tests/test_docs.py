"""The manual's examples run, what is generated is current, and the layout is as the manual says."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
from generate_docs import PAGES, PROJECT, refreshed
from run_examples import ExampleError, split_commands, with_outputs
from typer.testing import CliRunner

import bmfkit
from bmfkit.cli import JOBS, app

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())


@each_page
@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.xdist_group("manual")
def test_each_example_runs_and_shows_its_current_output(page):
    text = page.read_text()
    assert text == with_outputs(text), "Run `make docs`."


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.xdist_group("manual")
def test_stale_output_is_replaced_and_a_failing_example_is_an_error():
    page = "```python\n1 + 1\n```\n\n```output\n{}\n```\n"
    assert with_outputs(page.format(3)) == page.format(2)
    with pytest.raises(ExampleError, match="exit code 3"):
        with_outputs("```sh\nexit 3\n```\n")


def test_the_api_reference_has_every_public_name():
    page = (PROJECT / "docs/reference/api.md").read_text()
    documented = re.findall(r"^(?:### (?:class )?(?:transforms\.)?|\| `(?=transform_))(\w+)", page, re.M)
    public = [*bmfkit.__all__, *bmfkit.transforms.__all__]
    assert sorted([*documented, "transforms"]) == sorted(public)


@each_page
def test_the_generated_parts_are_current(page):
    text = page.read_text()
    assert text == refreshed(text), "Run `make docs`."


@each_page
def test_the_commands_that_need_a_network_have_valid_options(page):
    for code in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for command in split_commands(code):
            program, *arguments = shlex.split(command.replace("\\\n", ""), comments=True)
            assert program == "bmfkit", command
            assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0, command


@each_page
def test_the_links_work_on_github(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_help_imports_no_heavy_library():
    script = "import sys, bmfkit.cli; print({'polars', 'pandera', 's3fs', 'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_help_has_every_command_under_a_job():
    assert sorted(name for names in JOBS.values() for name in names) == sorted(typer.main.get_command(app).commands)
    assert "Work with your own list:\n  match " in CliRunner().invoke(app, ["--help"]).output
