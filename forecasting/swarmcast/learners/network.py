"""A feed-forward network whose weights and biases form one flat vector, which is a swarm particle.

Samples lie along the last axis, with a row of ones for the biases (see `add_bias_row`). Weights may have
a leading axis, so that one call evaluates a whole population.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from swarmcast.arrays import Bools, Floats

# Each activation, applied in place, and its derivative as a function of its output.
ACTIVATIONS: dict[str, tuple[Callable[[Floats], object], Callable[[Floats], Floats | Bools | float]]] = {
    "tanh": (lambda z: np.tanh(z, out=z), lambda a: 1 - a * a),
    "sigmoid": (lambda z: np.add(0.5, 0.5 * np.tanh(0.5 * z), out=z), lambda a: a * (1 - a)),
    "relu": (lambda z: np.maximum(z, 0, out=z), lambda a: a > 0),
    "linear": (lambda z: None, lambda a: 1.0),
}


def add_bias_row(rows: Floats, dtype: DTypeLike = np.float64) -> Floats:
    """Convert shape (samples, inputs) to the network's input shape (inputs + 1, samples)."""
    columns: Floats = np.ones((rows.shape[1] + 1, len(rows)), dtype)
    columns[:-1] = rows.T
    return columns


@dataclass(frozen=True)
class Network:
    """`sizes` counts the inputs, the units of each hidden layer and the outputs, which are linear."""

    sizes: Sequence[int]
    activation: str = "tanh"

    @cached_property
    def weight_count(self) -> int:
        return sum((input_count + 1) * unit_count for input_count, unit_count in pairwise(self.sizes))

    def split_layers(self, weights: Floats) -> list[Floats]:
        """Return a view of shape (..., units, inputs + 1) for each layer, with the biases last."""
        layers, start = [], 0
        for input_count, unit_count in pairwise(self.sizes):
            stop = start + (input_count + 1) * unit_count
            layers.append(weights[..., start:stop].reshape(*weights.shape[:-1], unit_count, input_count + 1))
            start = stop
        return layers

    def compute_outputs(self, weights: Floats, x: Floats) -> Floats:
        """Return the outputs, of shape (..., outputs, samples)."""
        return ForwardPass(self, weights, x).outputs

    def prune_units(self, weights: Floats, unit_masks: Sequence[Bools]) -> FittedNetwork:
        """Return the smaller network that has only the hidden units selected by `unit_masks`."""
        layer_masks = [np.ones(self.sizes[0], bool), *unit_masks, np.ones(self.sizes[-1], bool)]
        layers = [
            layer[np.ix_(unit_mask, np.append(input_mask, True))].ravel()
            for layer, (input_mask, unit_mask) in zip(
                self.split_layers(weights), pairwise(layer_masks), strict=True
            )
        ]
        return FittedNetwork(
            [int(unit_mask.sum()) for unit_mask in layer_masks], self.activation, np.concatenate(layers)
        )


@dataclass(frozen=True)
class FittedNetwork:
    """A network with its weights. With no hidden layer, it is a linear model."""

    layer_sizes: Sequence[int]
    activation: str
    weights: Floats

    @property
    def network(self) -> Network:
        return Network(self.layer_sizes, self.activation)

    def predict(self, rows: Floats) -> Floats:
        return self.network.compute_outputs(self.weights, add_bias_row(rows)).T


class ForwardPass:
    """A forward pass, with the activations saved for backpropagation. `masks` scale the hidden units."""

    def __init__(self, network: Network, weights: Floats, x: Floats, masks: Sequence[Floats] = ()) -> None:
        activate, self._activation_derivative = ACTIVATIONS[network.activation]
        self._layers, self._masks = network.split_layers(weights), masks
        self._layer_inputs, self._activations = [x], []
        for depth, layer in enumerate(self._layers[:-1]):
            # Units come first in memory, so the first layer of a whole population is one matrix product.
            buffer = np.empty((layer.shape[-2] + 1, *layer.shape[:-2], x.shape[-1]), x.dtype)
            buffer[-1] = 1
            layer_input = buffer.swapaxes(0, -2)
            activations = layer_input[..., :-1, :]
            if depth:
                np.matmul(layer, self._layer_inputs[-1], out=activations)
            else:
                np.matmul(
                    layer.swapaxes(0, -2).reshape(-1, len(x)),
                    x,
                    out=buffer[:-1].reshape(layer.size // len(x), x.shape[1]),
                )
            activate(buffer[:-1])
            self._activations.append(activations.copy() if masks else activations)
            if masks:
                activations *= masks[depth]
            self._layer_inputs.append(layer_input)
        self.outputs: Floats = self._layers[-1] @ self._layer_inputs[-1]

    def compute_gradient(self, output_gradient: Floats) -> Floats:
        """Return the gradient of `sum(output_gradient * outputs)` with respect to the weights."""
        return np.concatenate(
            [(delta @ layer_input.T).ravel() for delta, layer_input in self._backpropagate(output_gradient)][
                ::-1
            ]
        )

    def compute_jacobian(self, output_index: int) -> Floats:
        """Return the derivative of one output with respect to each weight, of shape (weights, samples)."""
        output_gradient = np.zeros_like(self.outputs)
        output_gradient[output_index] = 1
        stop = sum(layer.size for layer in self._layers)
        jacobian = np.empty((stop, output_gradient.shape[1]), output_gradient.dtype)
        for delta, layer_input in self._backpropagate(output_gradient):
            start = stop - len(delta) * len(layer_input)
            np.multiply(
                delta[:, None], layer_input, out=jacobian[start:stop].reshape(len(delta), *layer_input.shape)
            )
            stop = start
        return jacobian

    def _backpropagate(self, delta: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield the pre-activation gradient and the input of each layer, from last to first."""
        for depth in range(len(self._layers) - 1, 0, -1):
            yield delta, self._layer_inputs[depth]
            delta = np.dot(self._layers[depth][:, :-1].T, delta) * self._activation_derivative(
                self._activations[depth - 1]
            )
            if self._masks:
                delta *= self._masks[depth - 1]
        yield delta, self._layer_inputs[0]
