"""The parts of the DataLoader. PyTorch has `collate` and `worker` at these paths, and scripts import from them."""
