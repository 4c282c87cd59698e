"""The `exact` updater: the exact greedy algorithm of the XGBoost paper.

It tries a threshold between every two neighbouring values, and grows level by level.

    updater.py        The parameters
    columns.py        Each feature's values, sorted once
    engine.py         The loop over levels
    search.py         Each node's best threshold in a feature, and the side for missing values
    split_scoring.py  The gain of each candidate
    nodes.py          Where the best split is chosen (`split_level`), and children are made
    rows.py           Quantising the gradients, and moving rows to the children
    state.py          The arrays that all of these work on
"""
