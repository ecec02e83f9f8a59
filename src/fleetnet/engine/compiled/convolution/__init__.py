"""The algorithms that run a `Convolution`, and the choice between them."""
