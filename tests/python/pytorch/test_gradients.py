"""A gradient is right, or there is an error."""

import pytest
import torch

import tilelang
import tilelang.language as T
from tilelang.pytorch import custom_op

X = torch.arange(8.0) + 1


@tilelang.jit(out_idx=-1, target="c")
def doubler(n):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(n):
                y[i] = x[i] * 2

    return main


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return doubler(x.shape[0])(x)

    @staticmethod
    def backward(ctx, gradient):
        return doubler(gradient.shape[0])(gradient.contiguous())


def gradient_through(function):
    x = X.clone().requires_grad_()
    torch.compile(lambda x: function.apply(x).sum(), backend="aot_eager", fullgraph=True)(x).backward()
    return x.grad


def test_a_function_that_calls_a_global_factory():
    assert (gradient_through(Doubled) == 2).all()


def test_a_function_that_closes_over_its_kernel():
    kernel = doubler(8)

    class Closed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return kernel(x)

        @staticmethod
        def backward(ctx, gradient):
            return kernel(gradient.contiguous())

    assert (gradient_through(Closed) == 2).all()


@tilelang.jit(target="c")
def powers(X):
    X: T.Tensor((32,), T.float32)
    Square = T.empty((32,), T.float32)
    Cube = T.empty((32,), T.float32)
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Square[i] = X[i] * X[i]
            Cube[i] = X[i] * X[i] * X[i]
    return Square, Cube


@tilelang.jit(target="c")
def powers_backward(X, dSquare):
    X: T.Tensor((32,), T.float32)
    dSquare: T.Tensor((32,), T.float32)
    dX = T.empty((32,), T.float32)
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            dX[i] = 2 * X[i] * dSquare[i]
    return dX


def in_a_graph(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


either_way = pytest.mark.parametrize(
    "wrap", [lambda function: function, in_a_graph], ids=["eager", "compiled"]
)


@either_way
def test_a_gradient_that_the_backward_does_not_take_is_an_error(wrap):
    operator, x = custom_op(powers, powers_backward), torch.ones(32, requires_grad=True)
    both = wrap(lambda x: operator(x))
    both(x)[0].sum().backward()
    assert (x.grad == 2).all()
    with pytest.raises(RuntimeError, match="`Cube` has a gradient, but `powers_backward` takes no `dCube`"):
        both(x)[1].sum().backward()


@pytest.fixture(scope="module")
def add_to():
    @T.prim_func
    def add_to(x: T.Tensor((8,)), total: T.Tensor((8,))):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(8):
                total[i] += x[i]

    return tilelang.compile(add_to, target="c")


@pytest.fixture(scope="module", params=["compiled", "operator", "exported"])
def adds(request, add_to, tmp_path_factory):
    if request.param != "exported":
        return custom_op(add_to) if request.param == "operator" else add_to
    add_to.export_library(
        path := tmp_path_factory.mktemp("library") / "add.so", [{"kind": "c", "level": "portable"}]
    )
    return tilelang.load_library(path)


def test_autograd_learns_of_a_write_to_a_saved_tensor(adds):
    weight, x, total = torch.ones(8, requires_grad=True), X.clone(), X.clone()
    of_read, of_written = (weight * x).sum(), (weight * total).sum()
    adds(x, total)
    assert torch.equal(total, 2 * X)
    of_read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        of_written.backward()


def test_no_gradient_passes_through_a_tensor_that_was_written(adds):
    weight = torch.ones(8, requires_grad=True)
    for x, total in [(X, weight * 2), (weight, X.clone()), (weight, torch.zeros(2, 8)[1])]:
        adds(x, total)
        with pytest.raises(RuntimeError, match="no gradient can pass through `.*add_to"):
            (total + weight).sum().backward()


def test_a_parameter_can_be_updated_and_inference_is_left_alone(adds):
    adds(X, weight := torch.ones(8, requires_grad=True))
    (weight * weight).sum().backward()
    assert torch.equal(weight.grad, 2 * X + 2)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            adds(weight, total := torch.zeros(8))
        assert total.numpy().tolist() == (X + 1).tolist()


@either_way
def test_a_plain_call_does_not_drop_a_gradient(wrap, add_to):
    kernel, x = doubler(8), X.clone().requires_grad_()

    def through_an_argument(x):
        add_to(x, total := torch.zeros(8))
        return total + x

    for function in (lambda x: kernel(x) + x, through_an_argument):
        with pytest.raises(RuntimeError, match="no gradient can pass through.*custom_op"):
            wrap(function)(x).sum().backward()
    x.grad = None
    _, product = wrap(lambda x: (kernel(x), kernel(x.detach()) * x))(x)
    product.sum().backward()
    assert torch.equal(x.grad, 2 * X)
