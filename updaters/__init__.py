"""The built-in updaters. Each grows a tree, revises one, or fits a linear model.

    hist/               The histogram method, which is the default. Start at hist/reference.py.
    exact/              The exact greedy method, over sorted columns
    bins.py             Bins, histograms and partitions for plugins that grow their own trees
    prune.py            Removes weak splits
    refresh.py          Recomputes a tree's values on other data
    refit.py            Finds leaf values by line search, where a Newton step will not do
    linear_leaves/      Fits a regression in each leaf
    linear/             Coordinate descent, for the linear booster

They share:

    tree_parameters.py  The parameters of trees
    scoring.py          The formulas for a leaf's weight and a split's gain
    split_rules.py      The choice of a split rule, and the built-in ones
    constraints.py      Monotone and interaction constraints
    feature_choice.py   The draws of a column sample
    checks.py           Checks and errors
"""
