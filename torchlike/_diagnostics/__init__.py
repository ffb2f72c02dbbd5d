"""Tools that show what a training step does: `explain` and `summary`."""
