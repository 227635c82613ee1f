"""The identity stage: who and where the organization is. This stage takes most of the transform time in a run."""
