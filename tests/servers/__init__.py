"""Real servers for tests, benchmarks and `make stack`, each on free ports of the loopback."""
