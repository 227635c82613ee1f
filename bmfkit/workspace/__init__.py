"""The workspace: where its files are, what they record, and how they are replaced."""
