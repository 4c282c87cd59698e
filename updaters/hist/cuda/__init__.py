"""The GPU's engine: it drives the grower's steps from kernels, and builds their histograms."""
