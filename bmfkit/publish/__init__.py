"""Publishing to S3: `upload` puts a vintage's files under NCCS's keys, and `indexing` then updates the index."""

from bmfkit.publish.indexing import announce_failures
from bmfkit.publish.upload import publish

__all__ = ["announce_failures", "publish"]
