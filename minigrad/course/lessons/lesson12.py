# mypy: ignore-errors
"""Lesson 12: training on real digits."""

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.course import exercise

LABELS = [[1], [2, 0], [0, 2, 2], [1, 0, 2, 1]]


@exercise(
    cases=lambda random: [(random.tensor(len(labels), 3), mg.tensor(labels)) for labels in LABELS],
    hint="The slope of the log of the sum is the softmax. The second term has slope -1 at the label, and 0 elsewhere.",
)
def cross_entropy_backward(scores, labels):
    rows, classes = scores.shape
    return (scores.softmax(1) - F.one_hot(labels, classes)) / rows


@cross_entropy_backward.mistake(
    "That is the gradient of the sum of the rows' losses. The mean divides it by their number."
)
def _(scores, labels):
    return scores.softmax(1) - F.one_hot(labels, scores.shape[1])


@cross_entropy_backward.mistake("The sign is reversed. Raising the right digit's score lowers the loss.")
def _(scores, labels):
    return -cross_entropy_backward.solution(scores, labels)


@cross_entropy_backward.mistake("The wrong digits have gradients too: their scores are in the sum under the logarithm.")
def _(scores, labels):
    return cross_entropy_backward.solution(scores, labels) * F.one_hot(labels, scores.shape[1])


def loss_and_gradients(outputs):
    """Observe a loss function on a network like the lesson's, but of three pixels and two hidden values."""

    def observe(loss_of, images, labels):
        model = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, outputs)).double()
        with mg.no_grad():  # large enough to reach a cap of 6, and with a unit alive for any input
            model[0].weight.copy_(mg.tensor([[2.0, -1.5, 1.0], [-2.0, 1.5, -0.5]]))
        loss = loss_of(model, images, labels)
        if loss is None:
            return None
        loss.backward()
        return {
            "loss": loss,
            "model[0].weight.grad": model[0].weight.grad,
            "model[2].weight.grad": model[2].weight.grad,
        }

    return observe


def batches(random):
    return [(random.tensor(len(labels), 3), mg.tensor(labels)) for labels in LABELS]


@exercise(
    cases=batches,
    observe=loss_and_gradients(3),
    hint="A trip through NumPy leaves the graph behind. Tensors have a `clamp` of their own.",
)
def capped_loss(model, images, labels):
    hidden = model[0](images).clamp(0, 6)
    return F.cross_entropy(model[2](hidden), labels)


@capped_loss.mistake("The graph is still cut before the last layer. `requires_grad=True` only starts a new one there.")
def _(model, images, labels):
    return F.cross_entropy(model[2](model[0](images).detach().clamp(0, 6)), labels)


@capped_loss.mistake("The gradient gets through now, but the cap of 6 has gone.")
def _(model, images, labels):
    return F.cross_entropy(model(images), labels)


def batches_with_a_blank_pixel(random):
    return [(images * mg.tensor([0, 1, 1]), labels) for images, labels in batches(random)[1:]] + batches(random)[-1:]


@exercise(
    cases=batches_with_a_blank_pixel,
    observe=loss_and_gradients(3),
    tolerance=1e-3,
    hint="A pixel that never changes has a spread of 0. Divide that one by something else, such as 1.",
)
def standardized_loss(model, images, labels):
    spread = images.std(0)
    scaled = (images - images.mean(0)) / mg.where(spread > 0, spread, 1)
    return F.cross_entropy(model(scaled), labels)


@standardized_loss.mistake("A pixel that is blank in every image still gives 0/0. Guard the divisor.")
def _(model, images, labels):
    return F.cross_entropy(model((images - images.mean(0)) / images.std(0)), labels)


@standardized_loss.mistake("The NaN has gone, but so has the scaling. Pixels that do vary should be divided as before.")
def _(model, images, labels):
    return F.cross_entropy(model(images - images.mean(0)), labels)


@standardized_loss.mistake("You divided by one spread for all the pixels. Each should be divided by its own.")
def _(model, images, labels):
    return F.cross_entropy(model((images - images.mean(0)) / images.std()), labels)


@exercise(
    cases=batches,
    observe=loss_and_gradients(1),
    hint="Print the shapes of `guesses`, `labels` and `errors`.",
)
def squared_loss(model, images, labels):
    guesses = model(images).squeeze(1)
    errors = guesses - labels / 10
    return (errors**2).mean()


@squared_loss.mistake("Shape (n, 1) against (n,) broadcasts to (n, n): every guess is compared with every label.")
def _(model, images, labels):
    return ((model(images) - labels / 10) ** 2).mean()


@squared_loss.mistake("The shapes match now, but the target should be the digit divided by 10.")
def _(model, images, labels):
    return ((model(images).squeeze(1) - labels) ** 2).mean()
