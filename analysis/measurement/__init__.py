"""From a simulation's totals to statistics: warm-up, intervals and status."""
