"""A user's own list of organizations: reading it, adding columns with match and enrich, and writing it back."""
