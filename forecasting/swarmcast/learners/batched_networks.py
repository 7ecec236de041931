"""Several small ReLU networks of one shape, run and differentiated as batched float32 matrix products."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from swarmcast.arrays import Floats, Ints


@dataclass(frozen=True)
class BatchedNetworks:
    """The architecture: `sizes` lists the layer widths, and a linear skip connection bypasses the layers.

    Weights have shape (members, size), one flat vector per network. Inputs are ([members,] rows, inputs).
    """

    sizes: tuple[int, ...]

    @cached_property
    def _blocks(self) -> list[tuple[slice, int, int]]:
        """The slice and shape of each layer's matrix and bias, then of the skip connection's matrix."""
        shapes = [
            shape
            for input_count, output_count in pairwise(self.sizes)
            for shape in ((input_count, output_count), (1, output_count))
        ]
        shapes.append((self.sizes[0], self.sizes[-1]))
        offsets = np.cumsum(
            [0] + [input_count * output_count for input_count, output_count in shapes]
        ).tolist()
        return [
            (slice(*block_slice), *shape)
            for block_slice, shape in zip(pairwise(offsets), shapes, strict=True)
        ]

    @cached_property
    def block_sizes(self) -> Ints:
        return np.array([input_count * output_count for _, input_count, output_count in self._blocks])

    def split_weights(self, weights: Floats) -> list[Floats]:
        return [
            weights[:, block_slice].reshape(len(weights), input_count, output_count)
            for block_slice, input_count, output_count in self._blocks
        ]

    def initialize_weights(self, member_count: int, rng: np.random.Generator) -> Floats:
        """Return initial weights: random for the hidden layers and zero for the outputs."""
        weights = np.zeros((member_count, self._blocks[-1][0].stop), np.float32)
        for matrix in self.split_weights(weights)[:-3:2]:
            matrix[:] = rng.standard_normal(matrix.shape, np.float32) / np.sqrt(matrix.shape[1])
        return weights

    def forward(self, weights: Floats, inputs: Floats) -> list[Floats]:
        """Return the inputs, the activations of each hidden layer and the outputs."""
        *weight_blocks, skip = self.split_weights(weights)
        layers = [inputs]
        for matrix, bias in zip(weight_blocks[::2], weight_blocks[1::2], strict=True):
            if len(layers) > 1:
                np.maximum(layers[-1], 0, out=layers[-1])
            layers.append(layers[-1] @ matrix)
            layers[-1] += bias
        layers[-1] += inputs @ skip
        return layers

    def compute_gradient(self, weights: Floats, layers: list[Floats], output_gradient: Floats) -> Floats:
        """Backpropagate `output_gradient` through the `layers` that `forward` returned."""
        gradient = np.empty_like(weights)
        weight_blocks, gradient_blocks = self.split_weights(weights), self.split_weights(gradient)
        ones = np.ones((1, output_gradient.shape[1]), output_gradient.dtype)
        np.matmul(layers[0].mT, output_gradient, out=gradient_blocks[-1])
        for depth in reversed(range(len(self.sizes) - 1)):
            np.matmul(layers[depth].mT, output_gradient, out=gradient_blocks[2 * depth])
            np.matmul(ones, output_gradient, out=gradient_blocks[2 * depth + 1])
            if depth:
                output_gradient = output_gradient @ weight_blocks[2 * depth].mT
                output_gradient *= layers[depth] > 0
        return gradient


def compute_pinball_gradient(errors: Floats, levels: Floats, smoothing_width: float) -> Floats:
    """Return the derivative of the pinball loss with respect to the forecasts, for `forecast - actual`.

    The loss is smoothed over `smoothing_width`, so at level 0.5 it equals the Huber loss.
    """
    gradient: Floats = np.clip(errors / smoothing_width, -1, 1)
    gradient += 1 - 2 * levels
    return gradient
