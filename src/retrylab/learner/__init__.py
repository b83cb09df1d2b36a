"""What the `retrylab` command does for a learner: their copy, progress, start and doctor."""
