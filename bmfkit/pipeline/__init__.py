"""The runner. Start with `build_month` in run.py, which shows a run from end to end."""
