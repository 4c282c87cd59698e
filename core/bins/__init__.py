"""Turning features into small integer codes, laid out for building histograms."""
