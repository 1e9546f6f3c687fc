class Function:
    """`apply` also runs the backward pass, since that is the only call of its kernels."""

    def save_for_backward(self, *tensors):
        self.saved_tensors = tensors

    @classmethod
    def apply(cls, *arguments):
        context = _new(Function)
        result = cls.forward(context, *arguments)
        _backward(cls, context, result if isinstance(result, tuple) else [result])
        return result


def _backward(function, context, gradients):
    function.backward(context, *([_unknown()] if _is_unknown(gradients) else gradients))
