"""GPU arrays and kernel launches. GPU kernels call the same subroutines as the CPU's kernels.

`device` opens a GPU and allocates its `array`s, through a `driver`: the real `hardware`, or the
`simulator`. Kernels are declared with `kernel`, and reach the GPU by `porting` and `compiling`.
"""
