"""Pictures and their text forms. Each is a pure function of what was recorded."""
