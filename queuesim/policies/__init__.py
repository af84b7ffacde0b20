"""The hook, the built-in schedulers and their mixtures."""
