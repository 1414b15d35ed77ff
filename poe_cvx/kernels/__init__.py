"""Kernels: from the items' sources to the matrices K^p."""
