"""Calls that read several vintages: diff, history, panel, the unified table and SQL."""
