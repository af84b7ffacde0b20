"""The tables of a scenario, and the checks that span several of their keys."""
