"""PyTorch's files, safetensors and job checkpoints."""
