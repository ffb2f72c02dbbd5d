"""Turning a stretch of tensor code into one pure JAX function."""
