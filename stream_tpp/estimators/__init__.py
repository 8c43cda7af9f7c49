"""The river classes: thin wrappers over one engine."""
