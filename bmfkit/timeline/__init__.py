"""Across months: what changed, what was true then, and every organization ever."""
