"""Operations on a whole workspace: backfill, status, verify, prune, remove and preview."""
