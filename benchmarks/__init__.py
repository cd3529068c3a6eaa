"""Run each from the repository's root, as `python -m benchmarks.NAME`, on an otherwise idle machine."""
