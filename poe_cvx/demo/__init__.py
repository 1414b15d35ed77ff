"""The built-in demo: a synthetic data set about fictional artists, generated on first use."""

from poe_cvx.demo.directory import get_demo_directory, write_demo

__all__ = ["get_demo_directory", "write_demo"]
