"""Telling which organization a typed name means: one spelling, an index, a comparison, and the weight of evidence."""
