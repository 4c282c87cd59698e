"""The Learner, the contracts it composes, and what their implementations share."""
