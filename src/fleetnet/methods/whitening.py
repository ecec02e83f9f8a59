"""A first layer for photographs, whose neighbouring pixels say much the same thing."""

from dataclasses import field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fleetnet.engine import Array
from fleetnet.methods.activations import Activation
from fleetnet.methods.convolution import Conv2D
from fleetnet.methods.settings import Count

_FLOOR = 5e-4
"""Added to each direction's variance, as a share of a pixel's, so that noise is not blown up."""


class Whitening(Conv2D):
    """A convolution that makes small patches uncorrelated, with a variance of 1.

    Its filters are the leading principal components of the training images' patches, each with
    both signs so that the rectifier loses nothing. They are set once, before training.
    """

    filters: Count = 24
    size: Count = 2
    activation: str | Activation = "relu"
    frozen: bool = field(default=True, kw_only=True)

    def weights_for(self, images: Array) -> tuple[Array, Array]:
        """W as a matrix, and b. Filters beyond twice the values in a patch stay zero."""
        images = images.reshape(len(images), *self.image_shape(images.shape[1:]))
        windows = sliding_window_view(images, self.window, axis=(1, 2))[
            :, :: self.size, :: self.size
        ]
        patches = np.moveaxis(windows, 3, -1).reshape(-1, self.size**2 * images.shape[3])
        mean = patches.mean(axis=0, dtype=np.float64)
        # Unlike a product by BLAS, this sums in one order on any number of threads.
        covariance = np.einsum("ni,nj->ij", patches - mean, patches - mean) / len(patches)
        variances, directions = np.linalg.eigh(covariance)
        components = directions / np.sqrt(abs(variances) + _FLOOR * (variances.mean() or 1))
        signed = np.stack([components, -components], axis=-1)[:, ::-1].reshape(len(mean), -1)
        W = np.zeros((len(mean), self.filters))
        W[:, : signed.shape[1]] = signed[:, : self.filters]
        return W, -np.einsum("i,ij->j", mean, W)
