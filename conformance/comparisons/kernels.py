"""TileLang programs whose upstream PTX calibrates the simulator. Only upstream imports this file."""

import tilelang.language as T


def gemm(m, n, k, dtype, accumulator, transposed=False, stages=3):
    b_shape, b_tile_shape = ((n, k), (64, 32)) if transposed else ((k, n), (32, 64))

    @T.prim_func
    def main(A: T.Tensor((m, k), dtype), B: T.Tensor(b_shape, dtype), C: T.Tensor((m, n), accumulator)):
        with T.Kernel(T.ceildiv(m, 64), T.ceildiv(n, 64), threads=128) as (row, column):
            left = T.alloc_shared((64, 32), dtype)
            right = T.alloc_shared(b_tile_shape, dtype)
            total = T.alloc_fragment((64, 64), accumulator)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(k, 32), num_stages=stages):
                T.copy(A[row * 64, step * 32], left)
                if transposed:
                    T.copy(B[column * 64, step * 32], right)
                else:
                    T.copy(B[step * 32, column * 64], right)
                T.gemm(left, right, total, transpose_B=transposed)
            T.copy(total, C[row * 64, column * 64])

    return main


def split_gemm(m, n, k, parts):
    @T.prim_func
    def main(A: T.Tensor((m, k), "float16"), B: T.Tensor((k, n), "float16"), C: T.Tensor((m, n), "float32")):
        with T.Kernel(parts, threads=128) as part:
            left = T.alloc_shared((m, 32), "float16")
            right = T.alloc_shared((32, n), "float16")
            total = T.alloc_fragment((m, n), "float32")
            T.clear(total)
            for step in T.Pipelined(k // parts // 32, num_stages=2):
                T.copy(A[0, part * (k // parts) + step * 32], left)
                T.copy(B[part * (k // parts) + step * 32, 0], right)
                T.gemm(left, right, total)
            for i, j in T.Parallel(m, n):
                T.atomic_add(C[i, j], total[i, j])

    return main


def causal_attention(heads, length, width):
    shape = (heads, length, width)
    whole_rows = T.GemmWarpPolicy.FullRow

    @T.prim_func
    def main(
        Q: T.Tensor(shape, "float16"),
        K: T.Tensor(shape, "float16"),
        V: T.Tensor(shape, "float16"),
        Out: T.Tensor(shape, "float16"),
    ):
        with T.Kernel(length // 64, heads, threads=128) as (tile, head):
            queries = T.alloc_shared((64, width), "float16")
            keys = T.alloc_shared((64, width), "float16")
            values = T.alloc_shared((64, width), "float16")
            scores = T.alloc_fragment((64, 64), "float32")
            weights = T.alloc_fragment((64, 64), "float16")
            total = T.alloc_fragment((64, width), "float32")
            peak = T.alloc_fragment((64,), "float32")
            decay = T.alloc_fragment((64,), "float32")
            mass = T.alloc_fragment((64,), "float32")
            added = T.alloc_fragment((64,), "float32")
            T.copy(Q[head, tile * 64, 0], queries)
            T.clear(total)
            T.clear(mass)
            T.fill(peak, -1e30)
            for step in T.Pipelined(tile + 1, num_stages=2):
                T.copy(K[head, step * 64, 0], keys)
                for i, j in T.Parallel(64, 64):
                    scores[i, j] = T.if_then_else(tile * 64 + i >= step * 64 + j, 0, -T.infinity("float32"))
                T.gemm(queries, keys, scores, transpose_B=True, policy=whole_rows)
                T.copy(peak, decay)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(64):
                    decay[i] = T.exp((decay[i] - peak[i]) * width**-0.5)
                for i, j in T.Parallel(64, 64):
                    scores[i, j] = T.exp((scores[i, j] - peak[i]) * width**-0.5)
                T.reduce_sum(scores, added, dim=1)
                for i in T.Parallel(64):
                    mass[i] = mass[i] * decay[i] + added[i]
                for i, j in T.Parallel(64, width):
                    total[i, j] *= decay[i]
                T.copy(scores, weights)
                T.copy(V[head, step * 64, 0], values)
                T.gemm(weights, values, total, policy=whole_rows)
            for i, j in T.Parallel(64, width):
                total[i, j] /= mass[i]
            T.copy(total, Out[head, tile * 64, 0])

    return main


def reduce(kind, m, n, dim, threads):
    kept = (n, m)[dim]

    @T.prim_func
    def main(X: T.Tensor((2, m, n), "float32"), Y: T.Tensor((2, kept), "float32")):
        with T.Kernel(2, threads=threads) as batch:
            tile = T.alloc_fragment((m, n), "float32")
            result = T.alloc_fragment((kept,), "float32")
            T.copy(X[batch, 0, 0], tile)
            getattr(T, f"reduce_{kind}")(tile, result, dim=dim)
            T.copy(result, Y[batch, 0])

    return main


def running_sum(m, n):
    @T.prim_func
    def main(X: T.Tensor((m, n), "float32"), Y: T.Tensor((m, n), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((m, n), "float32")
            T.copy(X, tile)
            T.cumsum(tile, dim=1)
            T.copy(tile, Y)

    return main


def convolution(batch, size, channels, filters, window, stride, padding):
    out = (size + 2 * padding - window) // stride + 1
    pixels, depth = batch * out * out, window * window * channels

    @T.prim_func
    def main(
        X: T.Tensor((batch, size, size, channels), "float16"),
        W: T.Tensor((depth, filters), "float16"),
        Y: T.Tensor((pixels, filters), "float32"),
    ):
        with T.Kernel(T.ceildiv(pixels, 64), threads=128) as tile:
            patches = T.alloc_shared((64, 32), "float16")
            weights = T.alloc_shared((32, filters), "float16")
            total = T.alloc_fragment((64, filters), "float32")
            T.clear(total)
            for step in T.Pipelined(depth // 32, num_stages=2):
                T.im2col(X, patches, tile, step, window, stride, 1, padding)
                T.copy(W[step * 32, 0], weights)
                T.gemm(patches, weights, total)
            T.copy(total, Y[tile * 64, 0])

    return main


def tensor_memory_gemm(m, n, k, dtype, accumulator, transposed):
    a_shape, b_shape = ((k, m), (k, n)) if transposed else ((m, k), (n, k))

    @T.prim_func
    def main(A: T.Tensor(a_shape, dtype), B: T.Tensor(b_shape, dtype), C: T.Tensor((m, n), accumulator)):
        with T.Kernel(1, threads=128):
            left = T.alloc_shared(a_shape, dtype)
            right = T.alloc_shared(b_shape, dtype)
            total = T.alloc_tmem((m, n), accumulator)
            result = T.alloc_fragment((m, n), accumulator)
            done = T.alloc_barrier(1)
            T.copy(A, left)
            T.copy(B, right)
            T.tcgen05_gemm(left, right, total, transposed, not transposed, mbar=done, clear_accum=True)
            T.mbarrier_wait_parity(done, 0)
            T.copy(total, result)
            T.copy(result, C)
            T.sync_threads()  # Upstream puts none before it frees the tensor memory.

    return main


def sparse_gemm(a, e, b, c, dtype, word, accumulator, transpose_a, transpose_b, a_in_registers):
    """One tile. `a`, `e`, `b` and `c` are the shapes in which the matrices are stored."""

    @T.prim_func
    def main(A: T.Tensor(a, dtype), E: T.Tensor(e, word), B: T.Tensor(b, dtype), C: T.Tensor(c, accumulator)):
        with T.Kernel(1, threads=128):
            left = T.alloc_fragment(a, dtype) if a_in_registers else T.alloc_shared(a, dtype)
            metadata = T.alloc_shared(e, word)
            right = T.alloc_shared(b, dtype)
            total = T.alloc_fragment(c, accumulator)
            T.clear(total)
            T.copy(A, left)
            T.copy(E, metadata)
            T.copy(B, right)
            T.gemm_sp(left, metadata, right, total, transpose_A=transpose_a, transpose_B=transpose_b)
            T.copy(total, C)

    return main


def four_bit_gemm(m, n, k, dtype):
    """One tile of 4-bit integers, or of 4-bit floats with a word of four scales for each 64 along K."""
    is_scaled = dtype == "float4_e2m1fn"
    accumulator = "float32" if is_scaled else "int32"

    @T.prim_func
    def main(
        A: T.Tensor((m, k), dtype),
        B: T.Tensor((n, k), dtype),
        S: T.Tensor((m + n, k // 64), "uint32"),
        C: T.Tensor((m, n), accumulator),
    ):
        with T.Kernel(1, threads=128):
            left, right = T.alloc_shared((m, k), dtype), T.alloc_shared((n, k), dtype)
            total = T.alloc_fragment((m, n), accumulator)
            T.clear(total)
            T.copy(A, left)
            T.copy(B, right)
            if is_scaled:
                of_rows = T.alloc_shared((m, k // 64), "uint32")
                of_columns = T.alloc_shared((n, k // 64), "uint32")
                for i, j in T.Parallel(m, k // 64):
                    of_rows[i, j] = S[i, j]
                for i, j in T.Parallel(n, k // 64):
                    of_columns[i, j] = S[m + i, j]
                T.mma_gemm_blockscaled(
                    left, right, total, of_rows, of_columns, transpose_B=True, k_start=0,
                    sf_a_granularity_k=16, sf_b_granularity_k=16,
                    sf_layout="blockscaled_chunk_kmajor" if m == 128 else "rowmajor",
                )  # fmt: skip
            else:
                T.gemm(left, right, total, transpose_B=True)
            T.copy(total, C)

    return main


def added_tiles(dtype):
    @T.prim_func
    def main(X: T.Tensor((3, 16, 32), dtype), Y: T.Tensor((24, 64), dtype)):
        with T.Kernel(3, threads=128) as block:
            tile = T.alloc_shared((16, 32), dtype)
            T.copy(X[block, :, :], tile, disable_tma=True)
            T.atomic_add(Y[block * 4 : block * 4 + 16, 32:64], tile, use_tma=True)

    return main
