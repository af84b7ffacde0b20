"""From a log file to arrays."""
