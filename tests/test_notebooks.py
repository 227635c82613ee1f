"""The notebooks run, and their saved outputs are current and readable on GitHub."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"

each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(output):
    if output.output_type == "stream":
        return output.text
    if "image/png" in output.data:
        return "(chart)\n"
    return output.data["text/plain"] + "\n"


def transcript(notebook):
    """Return the lines of output, without the timings and spacing that differ between runs."""
    text = "".join(text_of(output) for output in outputs(notebook))
    return [" ".join(re.sub(r"\d+\.\d s\b", "", line).split()) for line in text.splitlines()]


@each_notebook
@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_current_output(path, root, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(root))
    notebook = nbformat.read(path, 4)
    saved = transcript(notebook)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    assert saved == transcript(notebook), "Run `make notebooks`."


@each_notebook
def test_the_saved_output_is_readable_on_github(path):
    saved = outputs(nbformat.read(path, 4))
    assert path.stat().st_size < 200_000
    assert any("image/png" in output.get("data", {}) for output in saved)
    for output in saved:
        assert text_of(output).strip(), "A progress bar left an empty output. Pass progress=False."
        assert "image/svg+xml" not in output.get("data", {}), "Show a profile's chart with display_png."
        assert not re.search(r"/(tmp|home|Users|var)/|site-packages", text_of(output))
        # GitHub removes these elements.
        assert not re.search("<svg|<script", output.get("data", {}).get("text/html", ""))


@each_notebook
def test_the_links_lead_to_files(path):
    prose = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", prose) if not (FOLDER / link).exists()] == []
