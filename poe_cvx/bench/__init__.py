"""Scaling benchmarks of the solvers, and synthetic problems and surveys."""
