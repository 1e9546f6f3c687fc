"""Ways to get PTX without a GPU and without our own compiler."""

import functools
import math
import re
from typing import NamedTuple

import numpy as np

from tilelang.simulator import run_ptx, tensor_map


@functools.cache
def compile_cuda(source, arch="sm_80"):
    from cuda.bindings import nvrtc  # The tests that `benchmarks/gpu/run` takes must load without it.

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
    changed, count = re.subn(rf"(?:@\S+\s+)?(?<![\w.])(?:{pattern})[^;]*;", "", ptx)
    assert count > 0, f"the PTX has no {pattern}"
    return changed


BARRIERS = r"bar\.sync|barrier\.sync|bar\.warp\.sync"
ASYNC_WAITS = r"cp\.async\.wait"
BARRIER_WAITS = r"mbarrier\.try_wait[^;]*;\s*(?:@\w+\s+bra DONE;\s*|@!\w+ )bra"
PROXY_FENCES = r"fence\.proxy\.async"


def with_fences_after(pattern, ptx):
    return re.sub(rf"(?:{pattern})[^;]*;", r"\g<0> fence.proxy.async;", ptx)


def with_cluster_barrier_first(ptx):
    """For PTX in which a pair allocates tensor memory before either block knows that the other is running."""
    barrier = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
    return re.sub(r"\.entry[^{]*\{", rf"\g<0> {barrier}", ptx)


def aligned_zeros(size, alignment=128):
    spare = np.zeros(size + alignment, np.uint8)
    return spare[-spare.ctypes.data % alignment :][:size]


class Boxes(NamedTuple):
    """An array that Triton is given as a tensor descriptor."""

    array: np.ndarray
    block: tuple


class TritonKernel:
    """A Triton function compiled for arguments like the given ones."""

    TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64", "int8": "i8",
             "uint8": "u8", "int32": "i32", "int64": "i64", "float8_e5m2": "fp8e5",
             "float8_e4m3fn": "fp8e4nv"}  # fmt: skip

    def __init__(self, function, args, *, arch=80, num_warps=4, num_stages=3, num_ctas=1, **constants):
        import triton
        from triton.backends.compiler import GPUTarget

        signature = dict.fromkeys(function.arg_names, "constexpr")
        hints = {}
        for index, (name, value) in enumerate(zip(function.arg_names, args, strict=False)):
            if isinstance(value, Boxes):
                signature[name] = f"tensordesc<{self.TYPES[value.array.dtype.name]}{list(value.block)}>"
                continue
            is_pointer = isinstance(value, np.ndarray)
            signature[name] = "*" * is_pointer + self.TYPES[value.dtype.name]
            if is_pointer or (value.dtype.kind == "i" and value % 16 == 0):
                hints[(index,)] = [["tt.divisibility", 16]]
        compiled = triton.compile(
            triton.compiler.ASTSource(function, signature, constants, hints),
            target=GPUTarget("cuda", arch, 32),
            options={"num_warps": num_warps, "num_stages": num_stages, "num_ctas": num_ctas},
        )
        self.ptx, self.metadata, self.args = compiled.asm["ptx"], compiled.metadata, args

    def arguments(self):
        maps = iter(self.metadata.tensordesc_meta or ())
        for value in self.args:
            if not isinstance(value, Boxes):
                yield value
                continue
            array, meta = value.array, next(maps)
            code = {8: 10, 9: 8, 10: 9}.get(
                meta["elem_type"], meta["elem_type"]
            )  # From PTX's to the driver's.
            yield tensor_map(
                array,
                code,
                array.shape[::-1],
                array.strides[-2::-1],
                meta["block_size"][::-1],
                meta["swizzle"],
            )
            yield from np.int32(array.shape)
            yield from np.int64(array.strides) // array.itemsize

    def run(self, grid, ptx=None):
        grid = np.atleast_1d(grid).tolist()
        grid[0] *= self.metadata.num_ctas
        scratch = aligned_zeros(self.metadata.global_scratch_size * math.prod(grid))
        return run_ptx(
            ptx or self.ptx,
            self.metadata.name,
            grid=grid,
            block=32 * self.metadata.num_warps,
            args=[*self.arguments(), scratch, None],  # Triton adds two scratch pointers.
            shared_bytes=self.metadata.shared,
        )
