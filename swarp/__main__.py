"""`python -m swarp` is the `swarp` command."""

from swarp.cli import main

main()
