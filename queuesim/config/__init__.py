"""Scenario keys, and how they are loaded, changed and extended by plug-ins."""
