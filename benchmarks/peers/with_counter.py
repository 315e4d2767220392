"""LEFT RIGHT: the script that people write for JSON Lines, which counts each document's sorted text."""

import json
import sys
from collections import Counter


def load(path: str) -> Counter[str]:
    """Count the file's documents by their sorted JSON text."""
    with open(path) as lines:
        return Counter(json.dumps(json.loads(line), sort_keys=True) for line in lines)


left, right = map(load, sys.argv[1:])
print(json.dumps({"left_only": (left - right).total(), "right_only": (right - left).total()}))
