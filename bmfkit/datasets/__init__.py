"""The IRS's lists. Each is declared as a `Dataset`: where it is found, how it is read, its stages and its gates."""
