"""The compiled executor: a table of calls to small Numba kernels, run by one compiled loop."""
