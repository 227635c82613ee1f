"""Checking whether each grantee may be paid."""
