"""Load and unload %%worker cells, and run workers for them."""
