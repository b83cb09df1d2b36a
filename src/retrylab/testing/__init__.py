"""The caller's side of the lab: `real_worker`, `timeline` and `crash_test`."""
