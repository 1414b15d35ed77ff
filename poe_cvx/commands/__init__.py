"""The `poe-cvx` command. Subcommands import the numerical libraries only when they run, so help is instant."""

from poe_cvx.commands.dispatch import main

__all__ = ["main"]
