"""Servers, workers, addresses and limits: all that it takes to run a task and get its trace."""
