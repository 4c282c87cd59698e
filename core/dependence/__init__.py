"""Finding out whether a table's rows depend on each other, which would fool a random split.

    copies      rows that repeat, exactly or nearly
    entities    rows of one person or thing, which some columns identify
    series      rows that run in time

Each test looks at a bounded sample first, so that independent rows cost little.
"""
