"""Queues in other programs: Gymnasium, a user's SimPy environment, and policies as callables."""
