"""The SimPy model, which defines what is simulated, and the totals that both engines keep."""
