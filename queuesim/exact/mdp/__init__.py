"""What is asked of any Markov decision process: values, the best mixture and the optimum."""
