"""The IRS Business Master File of tax-exempt organizations as a clean, typed, documented table."""

import lazy_loader

__version__ = "0.3.0"

# The public names are in __init__.pyi. Each is imported on first use, so that `bmfkit --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
