"""A small crawler to review, for the lesson "Review your own code". Its faults are deliberate."""
