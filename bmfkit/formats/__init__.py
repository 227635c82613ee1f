"""Reading and writing users' file formats: CSV, archives, Excel and Stata."""
