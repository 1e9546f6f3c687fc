from tilelang import autotune, jit


class AutoTuner:
    def __init__(self, kernel, configs):
        autotune(jit(kernel), configs=configs)()

    @classmethod
    def from_kernel(cls, kernel, configs):
        return cls(kernel, configs)
