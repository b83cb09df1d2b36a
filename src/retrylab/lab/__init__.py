"""The lab as a notebook sees it: Redis, leased databases, and workers on request."""
