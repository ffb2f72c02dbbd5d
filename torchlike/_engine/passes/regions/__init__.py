"""Cutting a graph where it repeats itself, so that equal layers and equal updates are compiled once."""
