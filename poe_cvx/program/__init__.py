"""Algorithm 1 as arrays: comparisons, kernel matrices, the loss, the priors, and the default beta and gamma.

`problem` states the program and defines its symbols.
"""
