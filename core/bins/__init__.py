"""Binning: choosing each feature's bin edges, and turning values into bin indices.

`sample.py` draws rows and sorts their columns, `edges.py` cuts those at weighted quantiles, and
`corrections.py` adds what the sample missed. `fitting.py` runs the three, and makes the
`BinMappers` of `mappers.py`. `lookup.py` finds the bin of a value.
"""
