"""The GPU's engine: builds histograms and partitions rows for the grower. Start at `engine.py`.

It runs the same grower, quantisation rule and split test as the CPU's, compiled for the device.
"""
