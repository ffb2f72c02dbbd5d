"""Models as JAX sees them, and JAX code as models see it."""
