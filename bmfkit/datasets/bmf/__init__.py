"""The Business Master File."""
