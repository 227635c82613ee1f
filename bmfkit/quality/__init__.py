"""Measuring a table, judging the measurements, and reporting both."""
