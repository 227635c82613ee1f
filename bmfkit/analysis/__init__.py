"""From a built month to an answer."""
