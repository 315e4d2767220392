"""The limits on input. Each lies well above real use; past one, megadiff refuses quickly."""

MAX_RECORD_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_COLUMNS = 10_000
MAX_NUMBER_LENGTH = 200_000  # PostgreSQL's numeric holds up to 147,455 digits
MAX_BLOCK_BYTES = 2**30  # one compressed block, once decompressed
FREE_EXPANSION_BYTES = 256 * 2**20  # what any compressed text file or Avro block may give
MAX_EXPANSION = 500  # beyond that, how many times its own size
MAX_RECHECKED_KEYS = 100_000
MAX_TRACKED_KEYS = 100_000
"""With more differing rows than this, their keys are not compared with those of the run before."""
