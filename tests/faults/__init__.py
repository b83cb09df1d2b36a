"""Runs of book/model_task.py on plain workers, with faults."""
