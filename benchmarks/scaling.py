"""How the time and memory of compiling to source text grow with the program, in fresh processes."""

import resource
import subprocess
import sys
import time

import tilelang
import tilelang.language as T

TARGETS = ("c", "cuda -arch=sm_80", "cuda -arch=sm_90a")


def products(n):
    """A chain of pipelined products with a softmax each. Attention is about one link."""

    @T.prim_func
    def main(X: T.Tensor((n + 1, 256, 64), "float16"), Y: T.Tensor((n, 64, 64), "float32")):
        with T.Kernel(1, threads=128):
            for link in list(range(n)):
                a, b = (T.alloc_shared((64, 64), "float16") for _ in range(2))
                c = T.alloc_fragment((64, 64), "float32")
                peak = T.alloc_fragment((64,), "float32")
                T.clear(c)
                for k in T.Pipelined(4, num_stages=2):
                    T.copy(X[link, k * 64, 0], a)
                    T.copy(X[link + 1, k * 64, 0], b)
                    T.gemm(a, b, c)
                T.reduce_max(c, peak, dim=1)
                for i, j in T.Parallel(64, 64):
                    Y[link, i, j] = T.exp(c[i, j] - peak[i])

    return main


def statements(n):
    """Per-thread code through shared memory, 50 statements to the unit."""

    @T.prim_func
    def main(Y: T.Tensor((128,), "int32")):
        with T.Kernel(1, threads=128):
            me = T.get_thread_binding()
            board = T.alloc_shared((128,), "int32")
            own = T.alloc_var("int32", Y[me])
            for step in list(range(25 * n)):
                board[me] = own + step
                own = own * 3 + board[(me + step) % 128]
            Y[me] = own

    return main


def elements(n):
    """One fragment of 4,096 elements to the unit."""

    @T.prim_func
    def main(X: T.Tensor((32 * n, 128), "float32"), Y: T.Tensor((32 * n,), "float32")):
        with T.Kernel(1, threads=256):
            x = T.alloc_fragment((32 * n, 128), "float32")
            y = T.alloc_fragment((32 * n,), "float32")
            T.copy(X, x)
            T.reduce_sum(x, y, dim=1)
            T.copy(y, Y)

    return main


def measure(family, n, target):
    def peak_kilobytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    tilelang.lower(family(1), target)
    kilobytes, started = peak_kilobytes(), time.process_time()
    tilelang.lower(family(n), target)
    print(f"{(time.process_time() - started) * 1e3:.0f} ms, {(peak_kilobytes() - kilobytes) / 1024:.0f} MB")


def main():
    sizes = (1, 10, 40)
    print(f"| Program | Target | {' | '.join(f'Size {n}' for n in sizes)} |\n|---|---|{'---|' * len(sizes)}")
    for family in (products, statements, elements):
        for target in TARGETS:
            commands = [[sys.executable, __file__, family.__name__, str(n), target] for n in sizes]
            cells = [subprocess.check_output(command, text=True).strip() for command in commands]
            print(f"| {family.__name__} | {target.rpartition('=')[2]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    measure(globals()[sys.argv[1]], int(sys.argv[2]), sys.argv[3]) if sys.argv[1:] else main()
