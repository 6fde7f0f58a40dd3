"""The model file: its schema, its container, and the migration from each earlier format."""
