"""The measurements behind docs/figures.md. Run one with: .venv/bin/python -m benchmarks.NAME"""
