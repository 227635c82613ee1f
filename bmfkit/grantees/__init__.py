"""Checking whether each grantee may be paid.

`check` works in five steps. `irs_lists` chooses the releases of the three IRS lists to use. `identity` finds the EIN
that each row is about, with the help of any `decisions` that a person has made. `facts` joins what the lists say about
that EIN, and `identity` then looks for reasons to doubt that the EIN is the row's. `rules` decides the standing, and
`standing` explains it. `record` writes what a funder keeps with the grant.
"""
