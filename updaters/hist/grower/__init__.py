"""The grower: decides which nodes to split and where, from histograms alone.

An *engine* (`../cpu`, `../cuda`) builds the histograms, partitions the rows, and calls the grower
in between. `../reference.py` is the same algorithm in plain NumPy.

    search.py          Where the best split is chosen: `choose_best_split`
    split_scoring.py   The gain of each candidate split, and how ties are broken
    missing.py         How a missing value finds its side
    categories.py      Categorical splits; category_order.py sorts the categories for them
    rule_kernels.py    A split rule's compiled loops; rule_calls.py calls them
    steps.py           Which leaves to split next, and which histograms that needs
    numbering.py       The nodes' numbers in the finished tree
    export.py          The finished Tree
    state.py, heap.py  The arrays that all of these work on, and a priority queue
"""
