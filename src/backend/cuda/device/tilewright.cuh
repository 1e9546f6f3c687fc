// What generated kernels call. It needs none of CUDA's headers, which is most of why they build quickly.
#pragma once
#include "tl_atomic.cuh"
#include "tl_cache.cuh"
#include "tl_math.cuh"
#include "tl_memory.cuh"
#include "tl_pairs.cuh"
#include "tl_threads.cuh"
