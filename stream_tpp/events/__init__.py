"""From bytes to a batch of columns: fields, times, decoding and ordering."""
