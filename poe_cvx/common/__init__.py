"""Utilities that every other package may import: errors, array types, limits, memory checks and text handling."""
