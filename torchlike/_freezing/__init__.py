"""Choosing parts of a model, freezing them, unfreezing them on a schedule, and caching what they compute."""
