"""The numbers of a fit as pandas objects. Each method labels what a lower layer computes."""
