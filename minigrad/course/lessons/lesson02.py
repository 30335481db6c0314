# mypy: ignore-errors
"""Lesson 2: a scalar engine."""

import math

from minigrad.course import exercise


class Value:
    """The lesson's Value, which also has a name for the checks to show."""

    def __init__(self, data, inputs=(), slopes=()):
        self.data, self.inputs, self.slopes, self.grad, self.name = data, inputs, slopes, 0.0, "?"

    def __add__(self, other):
        return Value(self.data + other.data, (self, other), (1.0, 1.0))

    def __mul__(self, other):
        return Value(self.data * other.data, (self, other), (other.data, self.data))


PROGRAMS = [
    "p = x * w",
    "p = x * x",
    "p = x * w; q = p * w",
    "p = x * w; q = p * x; r = p + q",
    "p = x * w; q = p * x; r = q + p",
    "p = x + w; q = p * w; r = q * q; s = p * r; t = s + q",
]


def programs(random):
    return [(program, random.number(), random.number()) for program in PROGRAMS]


def run(program, x, w):
    """The values that a program uses, in the order in which it makes them."""
    values = {name: Value(data) for name, data in {"x": x, "w": w}.items() if name in program}
    for name, _, left, op, right in map(str.split, program.split(";")):
        values[name] = values[left] + values[right] if op == "+" else values[left] * values[right]
    for name, value in values.items():
        value.name = name
    return list(values.values())


def fields(value_tanh, x):
    given = Value(x)
    result = value_tanh(given)
    if not hasattr(result, "slopes"):
        return result
    return {"data": result.data, "slopes": result.slopes, "inputs is (x,)": result.inputs in ((given,), [given])}


@exercise(
    cases=lambda random: [(random.number(),) for _ in range(5)],
    observe=fields,
    hint="A `Value` takes its data, a tuple of inputs and a tuple of slopes. The slope can be written with `t` alone.",
)
def value_tanh(x):
    t = math.tanh(x.data)
    return Value(t, (x,), (1 - t * t,))


@value_tanh.mistake("The slope is 1 minus the square of the output, tanh(x). You squared the input.")
def _(x):
    return Value(math.tanh(x.data), (x,), (1 - x.data**2,))


@value_tanh.mistake("The result does not record its input, so the trail ends here and `x` would get no gradient.")
def _(x):
    return Value(math.tanh(x.data))


@value_tanh.mistake("`inputs` and `slopes` must be tuples, and a tuple of one needs a comma: `(x,)`.")
def _(x):
    return Value(math.tanh(x.data), x, 1 - math.tanh(x.data) ** 2)


@value_tanh.mistake("`slopes` must be a tuple too, with one slope for each input: `(slope,)`.")
def _(x):
    return Value(math.tanh(x.data), (x,), 1 - math.tanh(x.data) ** 2)


@value_tanh.mistake("A bare float leaves no trail. Wrap it in a `Value`, with its input and its slope.")
def _(x):
    return math.tanh(x.data)


def faults(topological_order, program):
    values = run(program, 2.0, 3.0)
    order = topological_order(values[-1])
    if order is None:
        return None
    order = list(order)
    early = [value for at, value in enumerate(order) if set(value.inputs) & (set(order[at:]) - set(order[:at]))]
    found = {
        "left out": [value for value in values if value not in order],
        "listed twice": [value for value in values if order.count(value) > 1],
        "listed before an input": early,
    }
    return {fault: sorted({value.name for value in culprits}) for fault, culprits in found.items()}


@exercise(
    cases=lambda random: [(program,) for program in PROGRAMS],
    observe=faults,
    hint="Write a recursive `visit(value)`. If the value is new, visit its inputs, and only then append it.",
)
def topological_order(output):
    order, seen = [], set()

    def visit(value):
        if value not in seen:
            seen.add(value)
            for source in value.inputs:
                visit(source)
            order.append(value)  # only now: all of its inputs are in the list

    visit(output)
    return order


def every_path(value):
    return [value] + [each for source in value.inputs for each in every_path(source)]


def breadth_first(output, side=iter):
    queue = [output]
    for value in queue:
        queue += [source for source in dict.fromkeys(side(value.inputs)) if source not in queue]
    return queue


@topological_order.mistake("A value that is used twice is listed twice. Keep a set of the values that you have seen.")
def _(output):
    return every_path(output)[::-1]


@topological_order.mistake("The list runs from the output back. Append a value after visiting its inputs, not before.")
def _(output):
    return list(dict.fromkeys(every_path(output)))


@topological_order.mistake("Reversing the order of discovery is not enough. Append a value after visiting its inputs.")
def _(output):
    return list(dict.fromkeys(every_path(output)))[::-1]


@topological_order.mistake("Level by level is not enough: a value can be one step from the output and also two.")
def _(output):
    return breadth_first(output)[::-1]


def gradients(backpropagate, program, x, w):
    order = run(program, x, w)
    backpropagate(list(order))
    return {f"{value.name}.grad": value.grad for value in reversed(order)}


@exercise(
    cases=programs,
    observe=gradients,
    hint="Give the output a gradient of 1. Then, for each value from last to first, `zip` its inputs with its slopes.",
)
def backpropagate(order):
    order[-1].grad = 1.0
    for value in reversed(order):
        for source, slope in zip(value.inputs, value.slopes):
            source.grad += value.grad * slope


def engine(seed=1.0, walk=reversed, update=lambda old, grad, slope: old + grad * slope):
    """`backpropagate`, with one part swapped for a wrong one."""

    def wrong(order):
        order[-1].grad = seed
        for value in walk(order):
            for source, slope in zip(value.inputs, value.slopes):
                source.grad = update(source.grad, value.grad, slope)

    return wrong


for message, wrong in {
    "You overwrote where you should add. A value that is used twice gets two gradients: use `+=`.": engine(
        update=lambda old, grad, slope: grad * slope
    ),
    "You pass on the local slope alone. Multiply it by `value.grad`.": engine(update=lambda old, _, slope: old + slope),
    "Nothing starts the pass. The output's slope with respect to itself is 1: set its `.grad` first.": engine(seed=0.0),
    "You walk forward, so values pass their gradient on before they have it. Use `reversed(order)`.": engine(walk=iter),
}.items():
    backpropagate.mistake(message)(wrong)


def trial(beats_breadth_first, x):
    given = Value(x)
    output = beats_breadth_first(given)
    if output is None:
        return None
    values, gradients = topological_order.solution(output), []
    for order in (values, breadth_first(output)[::-1], breadth_first(output, reversed)[::-1]):
        for value in values:
            value.grad = 0.0
        backpropagate.solution(order)
        gradients.append(given.grad)
    uses = [source for value in values for source in value.inputs if source.inputs]
    truth, *tried = gradients
    return {
        "a value other than a leaf is used twice": len(uses) > len(set(uses)),
        "ways that go wrong": sum(not math.isclose(truth, each) for each in tried),
    }


@exercise(
    cases=lambda random: [(0.7,), (1.3,)],
    observe=trial,
    hint="Let an intermediate value reach the output by a short route and by a long one. Its turn comes by the short.",
)
def beats_breadth_first(x):
    p = x * x
    return p + p * x * x  # p is one step from the output, and also three


@beats_breadth_first.mistake("Only leaves are reused here, and a leaf has nothing to pass on. Reuse a computed value.")
def _(x):
    return x * x + x


@beats_breadth_first.mistake("Your reused value hears from all of its uses before its turn. Make one route longer.")
def _(x):
    p = x * x
    return p * x + (p + x)


@beats_breadth_first.mistake("Close: this fails for one order of the inputs only. Make the long route longer still.")
def _(x):
    p = x * x
    return p + p * x
