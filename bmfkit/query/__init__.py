"""Queries on one vintage: load, count, search, show, cohort and export."""
