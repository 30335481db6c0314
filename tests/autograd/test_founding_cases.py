"""The five edge cases that minigrad exists to teach."""

import pytest

import minigrad
from minigrad import Size, tensor
from minigrad.autograd import grad

KINDS = ["Float", "Double", "Long", "Int", "Byte", "Bool"]


def leaf(*shape):
    return minigrad.arange(2.0, 2 + Size(shape).numel()).view(shape).requires_grad_()


def slope(y, x):
    return grad(y, x, minigrad.ones_like(y))[0]


# 1. One element of a vector is a 0-dim tensor in the graph


def test_an_element_stays_in_the_graph():
    x = leaf(3)
    assert x[1].shape == ()
    (x[1] ** 2).backward()
    assert x.grad.tolist() == [0, 6, 0]


def test_an_element_works_as_a_number_and_as_an_index():
    one = tensor([4, 1])[1]
    assert (float(one), int(one), bool(one), f"{one:03d}", ["a", "b"][one]) == (1.0, 1, True, "001", "b")
    assert leaf(3)[one].item() == 3
    for misuse in (len, iter):
        with pytest.raises(TypeError, match="0-d"):
            misuse(one)


def test_an_element_can_be_assigned():
    x, y = leaf(2), leaf(2)
    z = x * 1
    z[0] = y[1]
    (z * tensor([10.0, 100.0])).sum().backward()
    assert (z.tolist(), x.grad.tolist(), y.grad.tolist()) == ([3, 3], [0, 100], [0, 10])


def test_assigning_into_a_leaf_is_refused_and_changes_nothing():
    x = leaf(2)
    with pytest.raises(RuntimeError, match="leaf.*no_grad"):
        x[0] = 9
    assert x.tolist() == [2, 3]


# 2. To and from 0-dim


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
@pytest.mark.parametrize("name", ["squeeze", "sum", "norm", "max", "min", "mean", "prod"])
def test_reaching_0_dim_gives_a_gradient_of_the_inputs_shape(name, shape):
    x = leaf(*shape)
    y = getattr(x, name)()
    assert (y.shape, y.item()) == ((), 2)
    assert minigrad.equal(slope(y, x), minigrad.ones(shape))


@pytest.mark.parametrize("dim", [0, -1])
def test_a_0_dim_tensor_takes_dims_0_and_minus_1(dim):
    x = leaf()
    assert x.unsqueeze(dim).shape == (1,)
    for y in (x.unsqueeze(dim), x.squeeze(dim), x.sum(dim, keepdim=True), x.max(dim).values, x.norm(dim=dim)):
        assert slope(y, x).tolist() == 1
    with pytest.raises(IndexError, match="out of range"):
        x.sum(dim * 3 + 1)


def test_trace():
    x = leaf(2, 3)
    assert x.trace().tolist() == 8
    assert slope(x.trace(), x).tolist() == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("shape, left", [((), 0), ((3,), [0, 1, 1])])
def test_a_0_dim_fill_value_collects_the_gradient(shape, left):
    x, value = leaf(*shape), leaf()
    for y in (x.masked_fill(x == 2, value), x.index_fill(0, tensor([0]), value)):
        assert [each.tolist() for each in grad(y.sum(), (x, value))] == [left, 1]


# 3. An empty index


@pytest.mark.parametrize("dim, shape", [(0, (0, 3, 4)), (1, (2, 0, 4)), (-1, (2, 3, 0))])
def test_an_empty_index_empties_its_own_dim_and_backpropagates_zeros(dim, shape):
    x, nothing = leaf(2, 3, 4), minigrad.LongTensor()
    before = (slice(None),) * (dim % 3)
    for y in (x.index_select(dim, nothing), x[(*before, nothing)], x[(*before, [])], x[(*before, slice(0))]):
        assert y.shape == shape
        assert minigrad.equal(slope(y, x), minigrad.zeros(2, 3, 4))


def test_writing_through_an_empty_index_changes_nothing():
    x = leaf(2)
    y = x.clone()
    y[[]] = 0
    assert (y.tolist(), slope(y, x).tolist()) == ([2, 3], [1, 1])


# 4. Size is a shape, and Storage is data


def test_size_is_an_immutable_tuple():
    size = leaf(2, 3).size()
    assert size == (2, 3) and isinstance(size[:1] + size, Size) and size.numel() == 6
    with pytest.raises(TypeError):
        size[0] = 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_type_of_the_argument_decides_for_every_dtype(kind):
    make, storage = getattr(minigrad, f"{kind}Tensor"), getattr(minigrad, f"{kind}Storage")([1, 1, 1])
    for zeros in (make(Size([1, 2])), make(1, 2), make(size=(1, 2))):
        assert zeros.tolist() == [[0, 0]]
    assert make((1, 1)).tolist() == [1, 1]
    assert make(storage).tolist() == make(storage=storage).tolist() == [1, 1, 1]
    with pytest.raises(TypeError, match="Storage"):
        make(size=storage)
    with pytest.raises(TypeError, match="Storage"):
        make(storage=Size([1]))


@pytest.mark.cpu_only
def test_a_storage_is_shared():
    storage = minigrad.LongStorage([1, 2, 3])
    x = minigrad.LongTensor(storage)
    x[0], storage[2] = 7, 9
    assert storage.tolist() == x.tolist() == x[1:].storage().tolist() == [7, 2, 9]
    assert x[1:].untyped_storage().data_ptr() == storage.data_ptr()
    assert len(x.untyped_storage()) == 24


# 5. cat


@pytest.mark.parametrize("requires_grad", [False, True])
def test_cat_of_a_0_dim_tensor_names_it_and_points_to_stack(requires_grad):
    scalar = tensor(1.0, requires_grad=requires_grad)
    with pytest.raises(RuntimeError, match=r"zero-dimensional tensor \(at position 1\) cannot be concatenated.*stack"):
        minigrad.cat([leaf(2), scalar])
    assert minigrad.stack([scalar, scalar]).tolist() == [1, 1]


@pytest.mark.parametrize("empty", [(0,), (2, 0)])
def test_cat_backpropagates_through_empty_inputs_and_negative_dims(empty):
    parts = [leaf(2, 1), leaf(*empty), leaf(2, 2)]
    first, nothing, last = grad(minigrad.cat(parts, -1), parts, minigrad.arange(6.0).view(2, 3))
    assert (first.tolist(), nothing.shape, last.tolist()) == ([[0], [3]], empty, [[1, 2], [4, 5]])
