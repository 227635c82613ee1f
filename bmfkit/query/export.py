"""`export` is in output.py."""

from bmfkit.query.output import export as export
