"""Questions about one vintage: load, count, search, show, cohort and export."""
