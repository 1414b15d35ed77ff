"""Input data: items, the comparisons between them, and the sources from which kernels are built."""
