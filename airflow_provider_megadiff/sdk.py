"""The contract for a package that adds a source or a sink. docs/adding-a-store.md explains it.

The names are listed in `sdk.pyi`. Each is imported on first use, so a spec module that imports `Source` loads no Arrow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__package__, __file__)
