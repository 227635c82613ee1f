"""Downloading over HTTP and from S3. This package moves bytes, and knows nothing about datasets.

`http.web_file` and `s3.s3_file` ask a server about a file and return a `source.SourceFile`, whose `fetch` downloads it.
Both resume a broken download, retry as `retry` decides, and check the result with `source`. httpx and s3fs are slow
to import, so import `http` and `s3` only inside the function that needs them.
"""
