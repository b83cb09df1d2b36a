"""The lab for an app that this process has already imported: a test's, or a script's."""
