"""The three hooks, their built-in rules, and mixtures of rules."""
