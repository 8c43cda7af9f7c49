"""The textbook models. Each is a `timing` for the wait, and a Markov chain for the mark."""
