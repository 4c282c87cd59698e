"""Collective operations for distributed training, where each worker has a shard of the rows."""
