import logging
import sys

import pytest

from bmfkit.core.progress import Progress, ProgressBars, reporting


@pytest.mark.parametrize("argument", [None, False])
def test_progress_is_only_logged_by_default(argument, capsys, caplog):
    with caplog.at_level(logging.INFO, "bmfkit"), reporting(argument) as progress:
        progress.say("done")
    assert caplog.messages == ["done"]
    assert capsys.readouterr().err == ""


def test_true_prints_plain_lines_when_there_is_no_terminal(capsys):
    with reporting(True) as progress, progress.task("download", 10) as report:
        report(5)
        progress.say("done\x1b")
    assert capsys.readouterr().err == "done \n"


def test_true_draws_a_bar_for_each_task_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with reporting(True) as progress:
        assert isinstance(progress, ProgressBars)
        with progress.task("download", 10) as report:
            report(5)
            assert [task.percentage for task in progress.bars.tasks] == [50]
        assert progress.bars.tasks == []


def test_a_users_own_progress_is_used_as_it_is():
    own = Progress()
    with reporting(own) as progress:
        assert progress is own
