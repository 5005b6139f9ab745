"""`python -m rlkit_data`, for launchers such as torchrun."""

from rlkit_data.cli import main

if __name__ == "__main__":
    main()
