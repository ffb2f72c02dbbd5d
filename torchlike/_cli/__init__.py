"""The command line, and the alias that makes `import torch` yield torchlike."""
