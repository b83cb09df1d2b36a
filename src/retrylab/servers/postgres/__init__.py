"""The lab's PostgreSQL, which starts when a result backend first needs it."""
