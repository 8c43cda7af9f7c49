"""The multivariate Hawkes process, learned by stochastic EM."""
