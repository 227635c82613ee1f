import logging
import sys

import pytest

from bmfkit.core.progress import Progress, ProgressBars, reporting


@pytest.mark.parametrize("argument", [None, False])
def test_progress_is_only_logged_when_there_is_no_terminal(argument, capsys, caplog):
    with caplog.at_level(logging.INFO, "bmfkit"), reporting(argument) as progress:
        progress.say("done")
    assert caplog.messages == ["done"]
    assert capsys.readouterr().err == ""


def test_true_prints_plain_lines_when_there_is_no_terminal(capsys):
    with reporting(True) as progress, progress.task("download", 10) as report:
        report(5)
        progress.say("done\x1b")
    assert capsys.readouterr().err == "done \n"


@pytest.mark.parametrize("argument", [None, True])
def test_a_terminal_gets_a_bar_for_each_task(argument, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with reporting(argument) as progress:
        assert isinstance(progress, ProgressBars)
        with progress.task("download", 10) as report:
            report(5)
            assert [task.percentage for task in progress.display.bars.tasks] == [50]
        assert progress.display.bars.tasks == []


def test_false_draws_nothing_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with reporting(False) as progress, progress.task("download", 10):
        progress.say("done")
    assert capsys.readouterr().err == ""


def test_a_call_with_nothing_to_report_leaves_the_terminal_alone(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with reporting(None):
        pass
    assert capsys.readouterr().err == ""


def test_one_call_draws_at_a_time(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with reporting(None), reporting(None) as inner:
        assert not isinstance(inner, ProgressBars)
    with reporting(None) as later:
        assert isinstance(later, ProgressBars)


def test_a_users_own_progress_is_used_as_it_is():
    own = Progress()
    with reporting(own) as progress:
        assert progress is own
