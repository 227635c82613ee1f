"""Building vintages. Start with runner.py, which has a run from end to end."""
