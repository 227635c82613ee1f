"""The manual's examples run, what is generated is current, and the layout is as the manual says."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import typer
from nbclient import NotebookClient
from typer.testing import CliRunner

import bmfkit
from bmfkit.cli import JOBS, app

PROJECT = Path(__file__).parent.parent
PAGES = [PROJECT / "README.md", PROJECT / "lookups/README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """What the examples take for granted: some built months, their sources, and a user's table."""
    root = tmp_path_factory.mktemp("manual")
    runpy.run_path(PROJECT / "notebooks/made_up_year.py")["write_months"](root / "months")
    for month in (3, 4):
        bmfkit.run(source=root / f"months/2026-0{month}.csv", root=root)
    bmfkit.export(root / "grantees.xlsx", root=root, state="NH", columns="ein")
    return root


@pytest.mark.slow
@each_page
@pytest.mark.xdist_group("manual")
@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
@pytest.mark.posix
def test_the_examples_run(page, workspace, root):
    shutil.copytree(workspace, root, dirs_exist_ok=True)
    names, path = {}, f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S):
        if language == "python" and not code.startswith("# my_"):
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml" or code.startswith("# my_"):
            Path(code.split()[1]).write_text(code)
        elif language == "sh":
            done = subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": path}, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
        elif language == "console":
            for line in code.splitlines():
                assert CliRunner().invoke(app, [*shlex.split(line, comments=True)[1:], "--help"]).exit_code == 0, line


@each_page
def test_the_page_is_current_and_its_links_lead_somewhere(page):
    text = page.read_text()
    assert runpy.run_path(PROJECT / "tools/generate_docs.py")["refreshed"](text) == text, "Run `make docs`."
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub("[^a-z0-9 ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(PROJECT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs_and_has_its_chart(path, root, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(root))
    notebook = nbformat.read(path, 4)
    assert "image/png" in str(notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    assert "image/png" in str(notebook.cells)


def test_help_imports_no_heavy_library():
    script = "import sys, bmfkit.cli; print({'polars', 'pandera', 's3fs', 'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_help_has_every_command_under_a_job():
    assert sorted(name for names in JOBS.values() for name in names) == sorted(typer.main.get_command(app).commands)
    assert "Your own list:\n  match " in CliRunner().invoke(app, ["--help"]).output
