"""Small utilities that every other package uses: errors, files, parquet, vintage names and progress."""
