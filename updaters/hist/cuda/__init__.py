"""The GPU's engine: builds histograms and partitions rows for the grower. Start at `engine.py`.

It runs the same grower, quantisation rule and split test as the CPU's, compiled for the device.

- Histograms: One launch for a level. A block sums up to 32 columns in shared memory, with 32-bit
  integer atomics and a carry.
- Split search: A block for each node and numeric or categorical column; a thread for a sparse or
  short one.
- Partition: One pass. A block reserves room for 2,048 rows with one atomic for each side.
- Bookkeeping: The grower's steps, on one thread. The host queues up to 16 levels before it waits.

Launches go straight to the driver, with their parameters laid out once.
"""
