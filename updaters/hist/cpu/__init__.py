"""The CPU engine: builds histograms and partitions rows for the grower. Start at `loop.py`.

engine.py            Buffers that last between trees, and the call into the loop
loop.py              The phases of growing a tree, run by all threads
further_rounds.py    Going on to the next round without returning to Python
state.py             The arrays that the phases share
quantisation.py      Gradient quantisation
tasks.py, build.py   Dividing histograms among threads, and running such a task
histogram.py         The inner loops over feature groups
sparse_histogram.py  The inner loop over sparse bins
subset_histogram.py  A shortcut for split rules that sum over a subset of the rows
listed_rows.py       Histograms and partitions for the public Bins
small_nodes.py       Histograms of nodes with very few rows
packed_slots.py      Histograms of half the size for most nodes, and screening their columns
search.py            Histogram subtraction, and the SIMD split search
short_columns.py     The split search in columns of few bins
rare_tiles.py        Skipping features that are too rare to split on
partition.py         Partitioning a node's rows between its children
split_test.py        Whether a bin or a row goes left
row_sets.py          Which rows a node has; masks.py stores many as a bit mask
group_copies.py      Column-major copies of feature groups, for partitioning
sparse_index.py      The same for sparse bins
distributed.py       Combining the results of a cluster's workers
"""
