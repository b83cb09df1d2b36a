"""The lab's Redis, which also carries the trace and the control messages."""
