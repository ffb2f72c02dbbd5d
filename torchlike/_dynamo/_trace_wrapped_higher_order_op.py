"""The block in which transformers builds attention masks with `vmap`."""

import contextlib


class TransformGetItemToIndex(contextlib.nullcontext[None]):
    """Changes nothing, since a 0-d tensor used as an index is never read as a number."""
