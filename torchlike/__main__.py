"""`python -m torchlike`."""

from ._cli.main import main

main()
