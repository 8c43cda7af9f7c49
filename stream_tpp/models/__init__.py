"""The models, each behind the protocol of `protocol.py`. They know no I/O."""
