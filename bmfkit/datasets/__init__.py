"""The IRS's lists: where each is found, how it is read, its stages and its gates."""
