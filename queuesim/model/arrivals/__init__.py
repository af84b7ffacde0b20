"""Arrival processes and recorded traces, and the traffic that they give the engines."""
