"""Any system of queues as a Markov chain, built by following the states that are reached."""
