"""The CPU engine: builds histograms and partitions rows for the grower."""
