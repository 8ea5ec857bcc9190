"""`python -m himae`."""

from himae.cli import main

if __name__ == "__main__":
    main()
