"""Compiling and running CPU kernels: numba decorators, threads, SIMD, and shared small kernels."""

# The releases of numba that get `numba_patches`. CONTRIBUTING.md says how to test another.
TESTED_NUMBA = ("0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
