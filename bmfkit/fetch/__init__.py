"""Moving bytes from the web and S3. Nothing here knows a dataset."""
