"""Downloading over HTTP and from S3. This package moves bytes, and knows nothing about datasets."""
