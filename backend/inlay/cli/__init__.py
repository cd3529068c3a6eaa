"""The `inlay` command."""
