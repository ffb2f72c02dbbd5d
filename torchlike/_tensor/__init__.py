"""Tensors: mutable handles with flags, views, versions and history, over the engine's immutable values."""
