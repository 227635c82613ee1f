"""Where the file comes from, and how each of its layouts is read."""
