"""A place's nonprofit sector on one page: `profile`, with its tables, its text, its charts and its map."""
