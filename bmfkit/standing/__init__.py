"""Whether a grantee may be paid: the facts of three lists, the rules, and the record of a check."""
