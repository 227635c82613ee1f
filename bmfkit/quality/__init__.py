"""Measuring a table, judging the measurements, and reporting both.

- `source_reader` accounts for every line that is read from a source.
- `measure` turns a table into plain data, whose types are in `measurements`. It validates with pandera in `schemas`.
- `gate` defines a gate, and shows how to add one. The shared gates are in `content_gates` and `change_gates`.
- `evaluate` runs the gates, which gives a `report`.
- `pages` renders a report as HTML, and `site` keeps a workspace's folder of pages up to date.
"""
