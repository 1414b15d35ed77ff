"""Run the poe-cvx commands from a checkout."""

from poe_cvx.commands import main

if __name__ == "__main__":
    main()
