"""megadiff moves data and then proves that it arrived.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that parsing a DAG file loads no Arrow,
DuckDB or Spark.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
