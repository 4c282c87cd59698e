"""Compiling and running CPU kernels: numba decorators, threads, SIMD, and shared small kernels."""
