"""Records pure JAX functions into a graph, and runs that graph as one cached program. Knows nothing of PyTorch."""
