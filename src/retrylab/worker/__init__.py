"""What runs on the worker's side of Redis. Nothing here imports Jupyter."""
