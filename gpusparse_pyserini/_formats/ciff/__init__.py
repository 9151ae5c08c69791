"""The Common Index File Format."""
