"""The name under which the `_config.yml` of an older copy of the book loads this extension."""

from noisebound.bookbuild.downloads import setup

__all__ = ["setup"]
