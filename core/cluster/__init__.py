"""What lets one Learner on each worker train on its shard of the rows, in step with the others."""
