"""The `stream-tpp` command."""
