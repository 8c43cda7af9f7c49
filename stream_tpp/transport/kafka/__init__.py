"""Kafka: a thin client adapter under one worker loop."""
