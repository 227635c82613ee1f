"""Errors, warnings and progress bars, as a real Jupyter kernel shows them."""

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

CELLS = {
    "setup": "import threading\nimport bmfkit\nfrom bmfkit.core import errors, progress",
    "mistake": "bmfkit.load(stat='WY')",
    "wrong keyword": "bmfkit.backfill(source='workspace', strat='2026-01')",
    "bug": "errors.clipped(None)",
    "warning": "for _ in range(3):\n    errors.warn('Careful.')",
    "same warning": "x = 1\nerrors.warn('Careful.')",
    "progress": (
        "with progress.reporting(None) as bars, bars.task('indexing', 10):\n"
        "    while not bars.display._live._output:\n"
        "        threading.Event().wait(0.05)"
    ),
}


class Client(nbclient.NotebookClient):
    """Keeps the text that was first displayed, before any update."""

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "display_data":
            cell.metadata["first_shown"] = message["content"]["data"]["text/plain"]
        return super().process_message(message, cell, cell_index)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    folder = str(tmp_path_factory.mktemp("notebook"))
    Client(notebook, allow_errors=True, timeout=60, resources={"metadata": {"path": folder}}).execute()
    return dict(zip(CELLS, notebook.cells, strict=True))


@pytest.mark.parametrize(("name", "message"), [("mistake", "Unknown filter 'stat'"), ("wrong keyword", "'strat'")])
def test_an_error_raised_on_purpose_shows_only_its_message(cells, name, message):
    (line,) = cells[name].outputs[0].traceback
    assert message in line
    assert "\n" not in line


def test_a_bug_keeps_its_traceback(cells):
    assert "wording.py" in "".join(cells["bug"].outputs[0].traceback)


@pytest.mark.parametrize("name", ["warning", "same warning"])
def test_a_warning_is_one_line_in_each_cell_that_causes_it(cells, name):
    assert [output.text for output in cells[name].outputs] == ["<cell>:2: BmfWarning: Careful.\n"]


def test_a_bar_is_shown_and_is_not_saved(cells):
    assert "indexing" in cells["progress"].metadata["first_shown"]
    assert [output.data for output in cells["progress"].outputs] == [{"text/plain": ""}]
