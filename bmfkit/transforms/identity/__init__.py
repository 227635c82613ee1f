"""Who and where the organization is."""
