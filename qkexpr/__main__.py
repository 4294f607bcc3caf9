"""`python -m qkexpr` is the `qkexpr` command."""

from qkexpr.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
