"""The eleven phases, and the care of what they leave in the workspace."""
