"""Reading CSV, Parquet and LIBSVM files as the keyword arguments of a Dataset.

reading.py picks the reader: delimited.py, parquet.py or libsvm.py. A CSV file then passes through
head.py (which delimiter? is there a header?), splitting.py (DuckDB cuts the text into cells),
layout.py (which columns are features and labels?) and cells.py (text to numbers, times or
categories). reference.py is what a model remembers of its training file, and source.py reads a
Dataset's file again where that differs.
"""

from graftboost.core.io.files.reading import parquet_batches, read_file

__all__ = ["parquet_batches", "read_file"]
