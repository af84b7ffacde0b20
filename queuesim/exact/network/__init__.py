"""The chain of any system, on either clock: the states that its policies can reach."""
