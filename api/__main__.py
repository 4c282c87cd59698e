"""`python -m graftboost` is the `graftboost` command, for where that is not on the path."""

from graftboost.cli import main

if __name__ == "__main__":
    main()
