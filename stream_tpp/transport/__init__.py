"""Files, standard streams and Kafka."""
