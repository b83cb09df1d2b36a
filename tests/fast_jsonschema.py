"""A pytest plugin that saves each test process more than a second as it imports nbformat.

jsonschema imports rfc3987_syntax if it can, and that compiles a grammar which no notebook needs.
"""

import sys

sys.modules["rfc3987_syntax"] = None
