"""What runs in a worker: start-up, the clock, control messages and the steps of a crash test."""
