"""From a model's surprise to scores that can be trusted."""
