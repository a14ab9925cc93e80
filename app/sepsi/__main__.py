"""Lets `python -m sepsi` stand for the `sepsi` command."""

from sepsi.cli.main import main

if __name__ == "__main__":
    main()
