"""Job checkpoints."""
