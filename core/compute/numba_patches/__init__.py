"""Replacements for private parts of numba, which shorten compiling and change no result."""
