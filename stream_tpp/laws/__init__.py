"""The law of the next event: survival and quantiles. Knows no model."""
