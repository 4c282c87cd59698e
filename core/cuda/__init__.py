"""Arrays on a GPU, and kernels for it that call the same functions as the CPU's kernels."""
