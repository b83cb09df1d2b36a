"""A team's own edition: `retrylab new`, `check` and `book`. Our lessons are held to the same."""
