"""Reading and writing file formats: CSV, archives, parquet, Excel and Stata. Nothing here knows about the BMF.

A source file is streamed: `archive` unpacks and decodes it, `header` finds the header, and `csv_reader` parses it.
A user's own table is read whole by `tables`. Output goes through `write`, or through `excel_editor` to add columns to a
user's workbook.

openpyxl, pyreadstat, chardet and stream_unzip are slow to import, so they are imported only when a file needs them.
"""
