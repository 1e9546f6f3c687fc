class Module:
    def __call__(self, *arguments, **named):
        return self.forward(*arguments, **named)

    def to(self, *arguments, **named):
        return self

    cuda = half = eval = to


def Parameter(tensor, requires_grad=True):
    return tensor
