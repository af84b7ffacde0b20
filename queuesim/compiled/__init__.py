"""The compiled engine: the SimPy model's handlers again, on records, for many replications."""
