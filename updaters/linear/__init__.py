"""Coordinate descent for linear models.

    descent.py    The updaters `shotgun` and `coord_descent`
    selectors.py  The order in which a round visits the features
    steps.py      The step on one coefficient
    sharded.py    The same steps on a cluster

Here a coefficient's *slope* and *curvature* are the loss's first and second derivatives by it.
"""
