"""Data on disk: data files, batches and saved Datasets."""
