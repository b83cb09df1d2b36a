"""Judge a repair by what the worker did with it, never by its source."""
