"""Short stable names for values."""

import hashlib
import json


def digest(value: object) -> str:
    """128 bits that stand for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
