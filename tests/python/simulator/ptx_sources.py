"""Ways to get PTX without a GPU and without our own compiler."""

import functools
import re

import numpy as np
from cuda.bindings import nvrtc

from tilelang.simulator import run_ptx


@functools.cache
def compile_cuda(source, arch="sm_80"):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch={arch}".encode(), b"-lineinfo", b"--minimal"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx.rstrip(b"\0").decode()


def cuda_kernel(parameters, body, prelude="", arch="sm_80"):
    """The PTX of a kernel `k`, in which `t` is the thread and `b` the block."""
    return compile_cuda(
        f'{prelude}\nextern "C" __global__ void k({parameters}) {{\n'
        f"const int t = threadIdx.x, b = blockIdx.x;\n{body}\n}}",
        arch,
    )


def run_cuda(parameters, body, *args, prelude="", arch="sm_80", block=32, **launch):
    return run_ptx(cuda_kernel(parameters, body, prelude, arch), "k", block=block, args=args, **launch)


def without(pattern, ptx):
    """The PTX with every statement that starts with `pattern` deleted."""
    changed, count = re.subn(rf"(?<![\w.])(?:{pattern})[^;]*;", "", ptx)
    assert count > 0, f"the PTX has no {pattern}"
    return changed


BARRIERS = r"bar\.sync|barrier\.sync|bar\.warp\.sync"
ASYNC_WAITS = r"cp\.async\.wait"


class TritonKernel:
    """A Triton function compiled for sm_80, for arguments like the given ones."""

    TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64", "int8": "i8",
             "int32": "i32", "int64": "i64", "float8_e5m2": "fp8e5"}  # fmt: skip

    def __init__(self, function, args, *, num_warps=4, num_stages=3, **constants):
        import triton
        from triton.backends.compiler import GPUTarget

        signature = dict.fromkeys(function.arg_names, "constexpr")
        hints = {}
        for index, (name, value) in enumerate(zip(function.arg_names, args, strict=False)):
            is_pointer = isinstance(value, np.ndarray)
            signature[name] = "*" * is_pointer + self.TYPES[value.dtype.name]
            if is_pointer or (value.dtype.kind == "i" and value % 16 == 0):
                hints[(index,)] = [["tt.divisibility", 16]]
        compiled = triton.compile(
            triton.compiler.ASTSource(function, signature, constants, hints),
            target=GPUTarget("cuda", 80, 32),
            options={"num_warps": num_warps, "num_stages": num_stages},
        )
        self.ptx, self.metadata, self.args = compiled.asm["ptx"], compiled.metadata, args

    def run(self, grid, ptx=None):
        return run_ptx(
            ptx or self.ptx,
            self.metadata.name,
            grid=grid,
            block=32 * self.metadata.num_warps,
            args=[*self.args, None, None],  # Triton adds two scratch pointers.
            shared_bytes=self.metadata.shared,
        )
