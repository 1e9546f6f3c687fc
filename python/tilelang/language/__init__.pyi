"""The TileLang language. Written by `make format` from the table of operations; do not edit."""

from typing import Any as _Any

from tilelang.language import dtypes as dtypes
from tilelang.language.tile_schedule import BaseTileScheduler as BaseTileScheduler
from tilelang.tvm.tirx import BufferLoad as BufferLoad
from tilelang.language._source_kernel import CUDASourceCodeKernel as CUDASourceCodeKernel
from tilelang.tvm.tirx import Call as Call
from tilelang.layout import Fragment as Fragment
from tilelang.tileop.base import GemmWarpPolicy as GemmWarpPolicy
from tilelang.language._frame import KernelLaunchFrame as KernelLaunchFrame
from tilelang.layout import Layout as Layout
from tilelang.layout import PartialFragment as PartialFragment
from tilelang.language.tile_schedule import PersistentTileScheduler as PersistentTileScheduler
from tilelang.language._prim_func import PrimFunc as PrimFunc
from tilelang.tvm.ir import Range as Range
from tilelang.language._decorators import Ref as Ref
from tilelang.tvm.tirx import StringImm as StringImm
from tilelang.cuda.intrinsics import TensorCoreIntrinEmitter as TensorCoreIntrinEmitter
from tilelang.cuda.intrinsics import TensorCoreIntrinEmitterWithLadderTransform as TensorCoreIntrinEmitterWithLadderTransform
from tilelang.language.warp_specialize import WSID as WSID
from tilelang.language.warp_specialize import WSInstr as WSInstr
from tilelang.language.warp_specialize import WSOpRef as WSOpRef
from tilelang.language.warp_specialize import WSPipeline as WSPipeline
from tilelang.language.warp_specialize import WSRole as WSRole
from tilelang.language.warp_specialize import WSSchedule as WSSchedule
from tilelang.language.warp_specialize import WSScope as WSScope
from tilelang.language.warp_specialize import WSSync as WSSync
from tilelang.language.warp_specialize import WSSyncKind as WSSyncKind
from tilelang.language.warp_specialize import annotate_ws_schedule as annotate_ws_schedule
from tilelang.language.dtypes import dtype as dtype
from tilelang.cuda.intrinsics import get_ldmatrix_offset as get_ldmatrix_offset
from tilelang.cuda.intrinsics import get_mma_micro_size as get_mma_micro_size
from tilelang.cuda.intrinsics import get_swizzle_layout as get_swizzle_layout
from tilelang.language.dtypes import get_tvm_dtype as get_tvm_dtype
from tilelang.language.dtypes import is_float4 as is_float4
from tilelang.language.dtypes import is_float4_e2m1fn as is_float4_e2m1fn
from tilelang.language._decorators import macro as macro
from tilelang.language.warp_specialize import make_blockscaled_gemm_layout as make_blockscaled_gemm_layout
from tilelang.cuda.intrinsics import make_mma_swizzle_layout as make_mma_swizzle_layout
from tilelang.language._decorators import meta_class as meta_class
from tilelang.cuda.intrinsics import mma_store_index_map as mma_store_index_map
from tilelang.language._decorators import prim_func as prim_func
from tilelang.language._decorators import ptr as ptr
Buffer: _Any
FragmentBuffer: _Any
LocalBuffer: _Any
PrimExpr: _Any
SharedBuffer: _Any
StridedTensor: _Any
Tensor: _Any
Var: _Any
bfloat16: dtype
bool: dtype
double: dtype
float: dtype
float16: dtype
float32: dtype
float4_e2m1_unpacked: dtype
float4_e2m1fn: dtype
float64: dtype
float6_e2m3fn: dtype
float6_e3m2fn: dtype
float8_e3m4: dtype
float8_e4m3: dtype
float8_e4m3b11fnuz: dtype
float8_e4m3fn: dtype
float8_e4m3fnuz: dtype
float8_e5m2: dtype
float8_e5m2fnuz: dtype
float8_e8m0fnu: dtype
half: dtype
handle: dtype
inline: _Any
int: dtype
int16: dtype
int32: dtype
int4: dtype
int64: dtype
int8: dtype
long: dtype
short: dtype
tfloat32: dtype
uint: dtype
uint16: dtype
uint32: dtype
uint4: dtype
uint64: dtype
uint8: dtype
void: dtype
def Add(a: _Any, b: _Any) -> _Any:
    """`a + b`."""
def And(a: _Any, b: _Any) -> _Any:
    """`a and b`."""
def Broadcast(value: _Any, lanes: _Any) -> _Any:
    """A vector with one value in every lane. A random number is drawn for each, unless it has a name."""
def Cast(dtype: _Any, value: _Any, annotations: _Any=None) -> _Any:
    """`T.cast` with its arguments exchanged."""
def ClusterKernel(*blocks: _Any, cluster_dims: _Any, threads: _Any=None, prelude: _Any=None, name: _Any=None) -> _Any:
    """A launch whose blocks run in clusters, and can reach each other's shared memory."""
def Div(a: _Any, b: _Any) -> _Any:
    """`a / b`, which for integers rounds toward zero."""
def EQ(a: _Any, b: _Any) -> _Any:
    """`a == b`."""
def Else() -> _Any:
    """A `with` body that runs unless the condition of `T.If` holds."""
def FloatImm(dtype: _Any, value: _Any, annotations: _Any=None) -> _Any:
    """`T.cast` with its arguments exchanged."""
def FloorDiv(a: _Any, b: _Any) -> _Any:
    """`a // b`: rounds toward minus infinity."""
def FloorMod(a: _Any, b: _Any) -> _Any:
    """`a % b`: has the sign of `b`."""
def GE(a: _Any, b: _Any) -> _Any:
    """`a >= b`."""
def GT(a: _Any, b: _Any) -> _Any:
    """`a > b`."""
def If(condition: _Any) -> _Any:
    """A `with` body that holds a `with T.Then()` and a `with T.Else()`."""
def IntImm(dtype: _Any, value: _Any, annotations: _Any=None) -> _Any:
    """`T.cast` with its arguments exchanged."""
def Kernel(*blocks: _Any, threads: _Any=None, prelude: _Any=None, cluster_dims: _Any=None, name: _Any=None, cpu_num_threads: _Any=None, is_cpu: _Any=False) -> _Any:
    """A launch of up to three dimensions of blocks; `as` gives the block's indices."""
def LE(a: _Any, b: _Any) -> _Any:
    """`a <= b`."""
def LT(a: _Any, b: _Any) -> _Any:
    """`a < b`."""
def Max(a: _Any, b: _Any, *more: _Any) -> _Any:
    """The larger value; of a number and NaN, the number."""
def Min(a: _Any, b: _Any, *more: _Any) -> _Any:
    """The smaller value; of a number and NaN, the number."""
def Mod(a: _Any, b: _Any) -> _Any:
    """The remainder with the sign of `a`, as in C."""
def Mul(a: _Any, b: _Any) -> _Any:
    """`a * b`."""
def NE(a: _Any, b: _Any) -> _Any:
    """`a != b`."""
def Not(a: _Any) -> _Any:
    """`not a`."""
def Or(a: _Any, b: _Any) -> _Any:
    """`a or b`."""
def Parallel(*extents: _Any, coalesced_width: _Any=None, loop_layout: _Any=None, prefer_async: _Any=None, annotations: _Any=None) -> _Any:
    """Independent iterations, shared out among the block's threads."""
def Persistent(domain: _Any, wave_size: _Any, index: _Any, group_size: _Any=8, num_stages: _Any=0, *, annotations: _Any=None) -> _Any:
    """The tiles of `domain` that fall to block `index` of `wave_size` blocks."""
def Pipelined(start: _Any, stop: _Any=None, num_stages: _Any=0, order: _Any=None, stage: _Any=None, sync: _Any=None, group: _Any=None, annotations: _Any=None) -> _Any:
    """A serial loop whose loads may be issued up to `num_stages` iterations early."""
def Ramp(base: _Any, stride: _Any, lanes: _Any) -> _Any:
    """The vector `base, base + stride, ...`. As an index, it reads or writes a vector."""
def Select(condition: _Any, true_value: _Any, false_value: _Any) -> _Any:
    """The same as `T.if_then_else`."""
def Serial(start: _Any, stop: _Any=None, step: _Any=None, *, annotations: _Any=None) -> _Any:
    """A loop that each thread runs in order, like `range`."""
def Shuffle(vectors: _Any, indices: _Any) -> _Any:
    """A vector of the lanes at `indices`, counting through all of `vectors`."""
def Sub(a: _Any, b: _Any) -> _Any:
    """`a - b`."""
def Then() -> _Any:
    """A `with` body that runs if the condition of `T.If` holds."""
def Unroll(start: _Any, stop: _Any=None, step: _Any=None, *, explicit: _Any=False, unroll_factor: _Any=None, annotations: _Any=None) -> _Any:
    """A serial loop that is unrolled, fully or by `unroll_factor`."""
def Vectorized(start: _Any, stop: _Any=None, *, annotations: _Any=None) -> _Any:
    """A loop of independent iterations that each thread runs with vector instructions."""
def WarpSpecialize(*warp_group_idx: _Any) -> _Any:
    """Restricts a `with` body to the given groups of 128 threads; -1 is all."""
def While(condition: _Any) -> _Any:
    """A `with` body that repeats while the condition holds."""
def __cos(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate cosine."""
def __exp(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `T.exp`."""
def __exp10(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `T.exp10`."""
def __ffs(value: _Any) -> _Any:
    """The position of the lowest set bit, from 1; 0 if there is none."""
def __fns(mask: _Any, base: _Any, offset: _Any) -> _Any:
    """The position of set bit number `offset`, counting from `base`; all ones if there is none."""
def __ldg(load_or_buf: _Any, index: _Any=None) -> _Any:
    """Reads an element of a tensor that the kernel does not write."""
def __log(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `T.log`."""
def __log10(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `T.log10`."""
def __log2(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `T.log2`."""
def __sin(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate sine."""
def __tan(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate tangent."""
def _record_ws_schedule(warps: _Any, roles: _Any, pipelines: _Any, steps: _Any) -> _Any:
    """What `T.annotate_ws_schedule` calls, with the schedule as lists."""
def abs(x: _Any, *, dtype: _Any=None) -> _Any:
    """The absolute value."""
def abs2(x: _Any) -> _Any:
    """The absolute values of a pair of floats."""
def access_ptr(base: _Any, access_type: _Any='r', *extents: _Any, offset: _Any=0, extent: _Any=None, ignore_last_ndim: _Any=0) -> _Any:
    """A pointer through which C code reads ("r"), writes ("w") or does both ("rw")."""
def acos(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse cosine."""
def acosh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse hyperbolic cosine."""
def activemask() -> _Any:
    """A uint64 with a bit for each lane that is running this."""
def add2(x: _Any, y: _Any) -> _Any:
    """The sums of two pairs of floats."""
def address_of(obj: _Any) -> _Any:
    """A pointer to an element, through which C code may read and write."""
def align_up(x: _Any, y: _Any) -> _Any:
    """`x` rounded up to a multiple of `y`."""
def all_of(buffer: _Any) -> _Any:
    """Whether no element of a buffer or slice is zero."""
def all_sync(predicate: _Any, mask: _Any=None) -> _Any:
    """1 if the predicate holds in every lane, else 0."""
def alloc_barrier(arrive_count: _Any) -> _Any:
    """An array of mbarriers, one for each count. A phase of one ends after that many arrivals."""
def alloc_buffer(shape: _Any, dtype: _Any='float32', scope: _Any='global', annotations: _Any=None) -> _Any:
    """An uninitialised buffer in the given scope."""
def alloc_cluster_barrier(arrive_count: _Any) -> _Any:
    """An array of mbarriers at which the other blocks of the cluster can arrive too."""
def alloc_descriptor(kind: _Any='wgmma', dtype: _Any='uint64') -> _Any:
    """The same as `T.alloc_wgmma_desc`."""
def alloc_fragment(shape: _Any, dtype: _Any, scope: _Any='local.fragment') -> _Any:
    """An uninitialised tile, spread over the registers of the block's threads."""
def alloc_global(shape: _Any, dtype: _Any, scope: _Any='global') -> _Any:
    """An uninitialised workspace in global memory, for the kernels of one call."""
def alloc_local(shape: _Any, dtype: _Any, scope: _Any='local') -> _Any:
    """An uninitialised array of each thread's own."""
def alloc_reducer(shape: _Any, dtype: _Any, op: _Any='sum', replication: _Any=None) -> _Any:
    """A tile that collects contributions from the iterations of `T.Parallel` loops."""
def alloc_shared(shape: _Any, dtype: _Any, scope: _Any='shared.dyn') -> _Any:
    """An uninitialised tile in the block's shared memory."""
def alloc_tmem(shape: _Any, dtype: _Any) -> _Any:
    """An uninitialised tile in Blackwell's tensor memory, for GEMMs and copies."""
def alloc_var(dtype: _Any, *args: _Any, scope: _Any='local.var', init: _Any=None) -> _Any:
    """A mutable scalar of each thread's own. Without `init` it starts as zero."""
def alloc_wgmma_desc(dtype: _Any='uint64') -> _Any:
    """A variable for a matrix descriptor."""
def annotate_compile_flags(flags: _Any) -> _Any:
    """Adds flags for the device's compiler."""
def annotate_consumer_reg_alloc(reg_count: _Any=240) -> _Any:
    """Chooses the most registers for the other warps, when the compiler adds some."""
def annotate_host_mapped_buffers(*buffers: _Any) -> _Any:
    """Says that a GPU finds these parameters in the host's pinned memory."""
def annotate_l2_hit_ratio(l2_hit_ratio_map: _Any) -> _Any:
    """Asks for that share of a tensor to stay in a GPU's L2 cache, from this kernel on."""
def annotate_layout(layout_map: _Any) -> _Any:
    """Chooses how buffers are stored, and which threads hold a fragment's elements."""
def annotate_min_blocks_per_sm(n: _Any) -> _Any:
    """Limits registers so that `n` blocks fit on a multiprocessor."""
def annotate_pass_configs(configs: _Any) -> _Any:
    """Sets options of the compiler; those given to the decorator win."""
def annotate_producer_reg_dealloc(reg_count: _Any=24) -> _Any:
    """Chooses the registers of the warps that the compiler adds to load tiles."""
def annotate_restrict_buffers(*buffers: _Any) -> _Any:
    """Allows these tensors to overlap in memory."""
def annotate_safe_value(safe_value_map: _Any) -> _Any:
    """Chooses what a read outside a tensor gives, in place of zero."""
def annotate_ws_pipeline_depth(depth_map: _Any) -> _Any:
    """With `tl.enable_auto_warp_specialization`, sets how many versions each of these tiles has."""
def any_of(buffer: _Any) -> _Any:
    """Whether any element of a buffer or slice is not zero."""
def any_sync(predicate: _Any, mask: _Any=None) -> _Any:
    """1 if the predicate holds in any lane, else 0."""
def asin(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse sine."""
def asinh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse hyperbolic sine."""
def assume(cond: _Any) -> _Any:
    """Lets the compiler take a condition as true."""
def async_copy(src: _Any, dst: _Any, *, coalesced_width: _Any=None, annotations: _Any=None, loop_layout: _Any=None) -> _Any:
    """Like `T.copy`, but in flight until `T.ptx_wait_group` or the first use of `dst`."""
def atan(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse tangent."""
def atan2(x1: _Any, x2: _Any, *, dtype: _Any=None) -> _Any:
    """The angle of the point whose height is `x1` and whose abscissa is `x2`."""
def atanh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The inverse hyperbolic tangent."""
def atomic_add(dst: _Any, value: _Any, memory_order: _Any=None, return_prev: _Any=False, use_tma: _Any=False, annotations: _Any=None) -> _Any:
    """Adds to an element or a tile atomically."""
def atomic_addx2(dst: _Any, value: _Any, return_prev: _Any=False) -> _Any:
    """Adds two neighbouring elements, each atomically."""
def atomic_addx4(dst: _Any, value: _Any, return_prev: _Any=False) -> _Any:
    """Adds four neighbouring elements, each atomically."""
def atomic_load(src: _Any, memory_order: _Any='seq_cst') -> _Any:
    """Reads an element atomically."""
def atomic_max(dst: _Any, value: _Any, memory_order: _Any=None, return_prev: _Any=False, annotations: _Any=None) -> _Any:
    """Raises an element or a tile to `value` atomically."""
def atomic_min(dst: _Any, value: _Any, memory_order: _Any=None, return_prev: _Any=False, annotations: _Any=None) -> _Any:
    """Lowers an element or a tile to `value` atomically."""
def atomic_or(dst: _Any, value: _Any, memory_order: _Any=None, return_prev: _Any=False, annotations: _Any=None) -> _Any:
    """Sets bits of an element or a tile atomically."""
def atomic_store(dst: _Any, src: _Any, memory_order: _Any='seq_cst') -> _Any:
    """Writes an element atomically."""
def attr(node: _Any, attr_key: _Any, value: _Any) -> _Any:
    """Sets the `T.comm_reducer` for a `with` body. As in TileLang, "async_scope" changes nothing."""
def ballot(predicate: _Any, mask: _Any=None) -> _Any:
    """A uint64 with a bit for each lane where the predicate holds."""
def ballot_sync(predicate: _Any, mask: _Any=None) -> _Any:
    """A uint64 with a bit for each lane where the predicate holds."""
def barrier_arrive(mbarrier: _Any, cta_id: _Any=None) -> _Any:
    """Each thread arrives at an mbarrier of this block, or of block `cta_id`."""
def barrier_wait(mbarrier: _Any, parity: _Any) -> _Any:
    """Waits until the mbarrier's phase of this parity is over. The first phase has parity 0."""
def bitwise_and(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x & y`."""
def bitwise_not(x: _Any, *, dtype: _Any=None) -> _Any:
    """`~x`."""
def bitwise_or(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x | y`."""
def bitwise_xor(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x ^ y`."""
def block(name: _Any='', no_realize: _Any=False) -> _Any:
    """A `with` body that groups statements. Safe values that are set in it end with it."""
def block_rank_in_cluster() -> _Any:
    """The block's number in its cluster."""
def break_loop() -> _Any:
    """Leaves the innermost run-time loop."""
def broadcast(value: _Any, lanes: _Any) -> _Any:
    """A vector with one value in every lane. A random number is drawn for each, unless it has a name."""
def buffer_store(buffer: _Any, value: _Any, indices: _Any) -> _Any:
    """`buffer[indices] = value`."""
def c2d_im2col(img: _Any, col: _Any, nhw_step: _Any, c_step: _Any, kernel: _Any, stride: _Any, dilation: _Any, pad: _Any, eviction_policy: _Any=None, annotations: _Any=None) -> _Any:
    """Loads one tile of the patch matrix of an NHWC image, for a convolution."""
def call_extern(*args: _Any, dtype: _Any=None) -> _Any:
    """`T.call_extern(dtype, name, ...)` calls a C function of the kernel's prelude."""
def call_pure_extern(*args: _Any, dtype: _Any=None) -> _Any:
    """`T.call_extern(dtype, name, ...)` calls a C function of the kernel's prelude."""
def cast(value: _Any, dtype: _Any, round: _Any='', sat: _Any=True, rbits: _Any=None) -> _Any:
    """Converts: to the nearest float, or toward zero to an integer. A float32 may `round` toward zero ("rz"), up ("rp"), down ("rm") or by the random `rbits` ("rs")."""
def cdiv(lhs: _Any, rhs: _Any) -> _Any:
    """Integer division that rounds toward plus infinity."""
def ceil(x: _Any, *, dtype: _Any=None) -> _Any:
    """Rounds up."""
def ceildiv(lhs: _Any, rhs: _Any) -> _Any:
    """Integer division that rounds toward plus infinity."""
def clamp(dst: _Any, min_val: _Any, max_val: _Any) -> _Any:
    """The value, limited to a range."""
def clamp_symmetric(x: _Any, limit: _Any) -> _Any:
    """The value, limited to the range from `-limit` to `limit`; NaN if either is."""
def clc_get_first_ctaid_x(result: _Any) -> _Any:
    """Reads the answer of `T.clc_try_cancel`."""
def clc_get_first_ctaid_y(result: _Any) -> _Any:
    """Reads the answer of `T.clc_try_cancel`."""
def clc_get_first_ctaid_z(result: _Any) -> _Any:
    """Reads the answer of `T.clc_try_cancel`."""
def clc_is_canceled(result: _Any) -> _Any:
    """Reads the answer of `T.clc_try_cancel`."""
def clc_try_cancel(result: _Any, mbarrier: _Any) -> _Any:
    """Asks to take over a cluster that has not started. The answer is 16 bytes for the mbarrier."""
def clc_try_cancel_multicast(result: _Any, mbarrier: _Any) -> _Any:
    """Asks to take over a cluster that has not started. The answer is 16 bytes for the mbarrier."""
def clear(buffer: _Any, annotations: _Any=None) -> _Any:
    """Sets every element of a buffer or slice to zero."""
def cluster_arrive() -> _Any:
    """Arrives at the cluster's barrier."""
def cluster_arrive_relaxed() -> _Any:
    """Arrives at the cluster's barrier."""
def cluster_sync() -> _Any:
    """Waits for every thread of the cluster."""
def cluster_wait() -> _Any:
    """Waits until every thread of the cluster has arrived."""
def clz(x: _Any, *, dtype: _Any=None) -> _Any:
    """The number of leading zero bits."""
def comm_reducer(combiner: _Any, identity: _Any) -> _Any:
    """How `T.tvm_thread_allreduce` combines two values."""
def const(name: _Any, dtype: _Any='int32') -> _Any:
    """A size that is read from the arguments and compiled in; each new value compiles anew."""
def continue_loop() -> _Any:
    """Goes on to the innermost run-time loop's next iteration."""
def copy(src: _Any, dst: _Any, coalesced_width: _Any=None, disable_tma: _Any=False, eviction_policy: _Any=None, *, prefer_instruction: _Any=None, annotations: _Any=None, loop_layout: _Any=None) -> _Any:
    """Copies a tile, converting its elements. An element `A[i, j]` stands for the tile that starts there. Elements outside the source arrive as zero, and those outside the destination are skipped."""
def copy_cluster(src: _Any, dst: _Any, *, dst_block: _Any=None, cluster_mask: _Any=None, remote_barrier: _Any=None, eviction_policy: _Any=None, coalesced_width: _Any=None, annotations: _Any=None, loop_layout: _Any=None) -> _Any:
    """Copies to the shared memory of block `dst_block` and arrives at its `remote_barrier`, or loads one tile for all the blocks in `cluster_mask`."""
def copysign(x1: _Any, x2: _Any, *, dtype: _Any=None) -> _Any:
    """`x1` with the sign of `x2`."""
def cos(x: _Any, *, dtype: _Any=None) -> _Any:
    """The cosine."""
def cosh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The hyperbolic cosine."""
def cp_async_barrier_noinc(barrier: _Any) -> _Any:
    """Each thread arrives once its own asynchronous copies have landed."""
def create_tma_descriptor(data_type: _Any, rank: _Any, global_address: _Any, *rest: _Any) -> _Any:
    """A tensor map, for `T.tma_load` or C code, from the arguments of `cuTensorMapEncodeTiled` in order. There is a stride for the innermost axis too."""
def cummax(src: _Any, dst: _Any=None, dim: _Any=0, reverse: _Any=False, annotations: _Any=None) -> _Any:
    """Inclusive running maxima along `dim`; in place without `dst`."""
def cumsum(src: _Any, dst: _Any=None, dim: _Any=0, reverse: _Any=False, annotations: _Any=None) -> _Any:
    """Inclusive running sums along `dim`; in place without `dst`."""
def deallocate_tmem(tmem: _Any) -> _Any:
    """Says that a tile is no longer needed. A block's tensor memory is freed with its last tile."""
def dec_max_nreg(reg_count: _Any) -> _Any:
    """Changes how many registers each thread of the warp group may use."""
def decl_buffer(shape: _Any, dtype: _Any='float32', name: _Any=None, data: _Any=None, strides: _Any=None, elem_offset: _Any=None, scope: _Any=None) -> _Any:
    """The type of a buffer, or with `data` a buffer at that address."""
def device_assert(condition: _Any, msg: _Any='', no_stack_info: _Any=False) -> _Any:
    """Stops the kernel with an error if the condition is false."""
def disable_warp_group_reg_alloc() -> _Any:
    """Leaves every warp the registers that it was launched with."""
def dp4a(A: _Any, B: _Any, C: _Any) -> _Any:
    """Adds the dot product of four 8-bit elements of `A` and `B` to `C`."""
def dynamic(name: _Any, dtype: _Any='int32') -> _Any:
    """A size that each call reads from its arguments, with no recompilation."""
def empty(*shape: _Any, dtype: _Any='float32') -> _Any:
    """An uninitialised output tensor, which the function must return."""
def erf(x: _Any, *, dtype: _Any=None) -> _Any:
    """The error function."""
def evaluate(value: _Any) -> _Any:
    """Evaluates an expression for its effects."""
def exp(x: _Any, *, dtype: _Any=None) -> _Any:
    """e to the power `x`."""
def exp10(x: _Any, *, dtype: _Any=None) -> _Any:
    """10 to the power `x`."""
def exp2(x: _Any, *, dtype: _Any=None) -> _Any:
    """2 to the power `x`."""
def extract_lane(vector: _Any, lane: _Any) -> _Any:
    """One lane of a vector, by its constant number."""
def fabs(x: _Any, *, dtype: _Any=None) -> _Any:
    """The absolute value."""
def fast_rcp(x: _Any, *, dtype: _Any=None) -> _Any:
    """A faster, less accurate `1 / x`."""
def fence_proxy_async() -> _Any:
    """Shows the thread's stores to TMA and asynchronous MMAs. The compiler adds these where needed."""
def fill(buffer: _Any, value: _Any, annotations: _Any=None) -> _Any:
    """Sets every element of a buffer or slice."""
def finalize_reducer(reducer: _Any, dst: _Any=None, batch: _Any=1, annotations: _Any=None) -> _Any:
    """Combines the contributions into `dst`; without it, the reducer becomes readable."""
def floor(x: _Any, *, dtype: _Any=None) -> _Any:
    """Rounds down."""
def floordiv(a: _Any, b: _Any) -> _Any:
    """`a // b`: rounds toward minus infinity."""
def floormod(a: _Any, b: _Any) -> _Any:
    """`a % b`: has the sign of `b`."""
def fma(x: _Any, y: _Any, z: _Any, *, dtype: _Any=None) -> _Any:
    """`x * y + z`, rounded once."""
def fma2(x: _Any, y: _Any, z: _Any) -> _Any:
    """`T.fma` on pairs of floats."""
def fmod(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """The remainder of `x / y`, with the sign of `x`."""
def fmul(x: _Any, y: _Any, rounding_mode: _Any='rn') -> _Any:
    """A product that is never fused with an addition."""
def func_attr(attrs: _Any) -> _Any:
    """Accepted for `global_symbol` and `tir.noalias`, and ignored."""
def gemm(A: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, mbar: _Any=None, annotations: _Any=None, *, k_pack: _Any=1, wg_wait: _Any=0, use_2cta: _Any=False) -> _Any:
    """Adds the matrix product of `A` and `B` to `C`, which is zeroed first if `clear_accum` holds."""
def gemm_blockscaled(A: _Any, B: _Any, C: _Any, SFA: _Any, SFB: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, *, k_start: _Any, sf_a_granularity_k: _Any, sf_b_granularity_k: _Any, mbar: _Any=None, use_2cta: _Any=False, sf_layout: _Any=None, annotations: _Any=None) -> _Any:
    """Like `T.gemm`, with a scale for each run of elements along K."""
def gemm_sp(A_sparse: _Any, E: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_E: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, annotations: _Any=None, *, k_pack: _Any=1, wg_wait: _Any=0) -> _Any:
    """`T.gemm` of a 2:4 sparse matrix, given as the values it keeps and their positions `E`."""
def gemm_sp_v2(A_sparse: _Any, E: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_E: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, annotations: _Any=None, *, k_pack: _Any=1, wg_wait: _Any=0) -> _Any:
    """`T.gemm` of a 2:4 sparse matrix, given as the values it keeps and their positions `E`."""
def gemm_v1(A: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, mbar: _Any=None, annotations: _Any=None, *, k_pack: _Any=1, wg_wait: _Any=0, use_2cta: _Any=False) -> _Any:
    """Adds the matrix product of `A` and `B` to `C`, which is zeroed first if `clear_accum` holds."""
def gemm_v2(A: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, mbar: _Any=None, annotations: _Any=None, *, k_pack: _Any=1, wg_wait: _Any=0, use_2cta: _Any=False) -> _Any:
    """Adds the matrix product of `A` and `B` to `C`, which is zeroed first if `clear_accum` holds."""
def get_block_binding(dim: _Any=0) -> _Any:
    """The block's index in the grid."""
def get_block_bindings() -> _Any:
    """The block's index in the grid."""
def get_block_extent(dim: _Any=0) -> _Any:
    """The number of blocks in the grid."""
def get_block_extents() -> _Any:
    """The number of blocks in the grid."""
def get_cluster_dims() -> _Any:
    """The number of blocks in a cluster, along each axis."""
def get_cluster_extent(dim: _Any=0) -> _Any:
    """The number of clusters in the grid."""
def get_cluster_extents() -> _Any:
    """The number of clusters in the grid."""
def get_cluster_id(dim: _Any=0) -> _Any:
    """The cluster's index in the grid."""
def get_cluster_ids() -> _Any:
    """The cluster's index in the grid."""
def get_cluster_size() -> _Any:
    """The number of blocks in a cluster."""
def get_lane_idx(warp_size: _Any=None) -> _Any:
    """The thread's number in its warp."""
def get_thread_binding(dim: _Any=0) -> _Any:
    """The thread's index in its block."""
def get_thread_bindings() -> _Any:
    """The thread's index in its block."""
def get_thread_extent(dim: _Any=0) -> _Any:
    """The number of threads in a block."""
def get_thread_extents() -> _Any:
    """The number of threads in a block."""
def get_warp_group_idx(warp_size: _Any=None, warps_per_group: _Any=None) -> _Any:
    """The warp group's number in its block."""
def get_warp_idx(warp_size: _Any=None) -> _Any:
    """The warp's number in its block."""
def get_warp_idx_sync(warp_size: _Any=None) -> _Any:
    """The warp's number in its block."""
def grid(*extents: _Any) -> _Any:
    """Nested serial loops."""
def hypot(x1: _Any, x2: _Any, *, dtype: _Any=None) -> _Any:
    """The length of the vector (`x1`, `x2`)."""
def ieee_add(x: _Any, y: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded sum."""
def ieee_fdiv(x: _Any, y: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded quotient."""
def ieee_fmaf(x: _Any, y: _Any, z: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded `x * y + z`."""
def ieee_frcp(x: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded `1 / x`."""
def ieee_frsqrt(x: _Any, *, dtype: _Any=None) -> _Any:
    """A correctly rounded reciprocal square root."""
def ieee_fsqrt(x: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded square root."""
def ieee_mul(x: _Any, y: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded product."""
def ieee_sub(x: _Any, y: _Any, rounding_mode: _Any='rn') -> _Any:
    """A correctly rounded difference."""
def if_then_else(cond: _Any, t: _Any, f: _Any, *, dtype: _Any=None) -> _Any:
    """`t` where the condition holds and `f` elsewhere; only the chosen one is evaluated."""
def im2col(img: _Any, col: _Any, nhw_step: _Any, c_step: _Any, kernel: _Any, stride: _Any, dilation: _Any, pad: _Any, eviction_policy: _Any=None, annotations: _Any=None) -> _Any:
    """Loads one tile of the patch matrix of an NHWC image, for a convolution."""
def import_source(source: _Any=None) -> _Any:
    """Adds C code to the kernel's prelude."""
def inc_max_nreg(reg_count: _Any) -> _Any:
    """Changes how many registers each thread of the warp group may use."""
def increase_descriptor_offset(descriptor: _Any, offset: _Any) -> _Any:
    """Moves a descriptor's start by `offset` bytes."""
def index_to_coordinates(index: _Any, shape: _Any) -> _Any:
    """The coordinates of a row-major position in `shape`."""
def infinity(dtype: _Any) -> _Any:
    """Positive infinity."""
def initialize_wgmma_descriptor(descriptor: _Any, start_address: _Any, layout_type_: _Any=0, leading_byte_offset: _Any=0, stride_byte_offset: _Any=0) -> _Any:
    """Points a descriptor at a shared tile. The offsets count 16 bytes."""
def isfinite(x: _Any, *, dtype: _Any=None) -> _Any:
    """Whether `x` is neither infinite nor NaN."""
def isinf(x: _Any, *, dtype: _Any=None) -> _Any:
    """Whether `x` is infinite."""
def isnan(x: _Any, *, dtype: _Any=None) -> _Any:
    """Whether `x` is not a number."""
def isnullptr(x: _Any) -> _Any:
    """Whether a pointer is null."""
def ldexp(x1: _Any, x2: _Any) -> _Any:
    """`x1` times 2 to the power `x2`."""
def ldg128(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def ldg256(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def ldg32(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def ldg64(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def lds128(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def lds32(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def lds64(src: _Any, pred: _Any=None) -> _Any:
    """That many bits from `src` on, as uint32 lanes; zero unless `pred` holds."""
def likely(cond: _Any) -> _Any:
    """The condition itself."""
def log(x: _Any, *, dtype: _Any=None) -> _Any:
    """The natural logarithm."""
def log10(x: _Any, *, dtype: _Any=None) -> _Any:
    """The logarithm to base 10."""
def log1p(x: _Any, *, dtype: _Any=None) -> _Any:
    """The natural logarithm of `1 + x`."""
def log2(x: _Any, *, dtype: _Any=None) -> _Any:
    """The logarithm to base 2."""
def loop_break() -> _Any:
    """Leaves the innermost run-time loop."""
def make_tensor(ptr: _Any, shape: _Any, dtype: _Any='float32', strides: _Any=None) -> _Any:
    """The tensor that starts at a `T.ptr` or an int64 address."""
def make_tensor_from_addr(addr: _Any, shape: _Any, dtype: _Any='float32', strides: _Any=None, storage_scope: _Any='global') -> _Any:
    """The tensor that starts at an int64 address."""
def match_all_sync(value: _Any, mask: _Any=None) -> _Any:
    """`mask` if all its lanes have the same value, else 0."""
def match_any_sync(value: _Any, mask: _Any=None) -> _Any:
    """A bit for each lane that has the same value."""
def match_buffer(ptr: _Any, shape: _Any, dtype: _Any='float32', *, strides: _Any=None, align: _Any=-1, offset_factor: _Any=0) -> _Any:
    """Gives a `T.handle` parameter the type of a tensor."""
def max(a: _Any, b: _Any, *more: _Any) -> _Any:
    """The larger value; of a number and NaN, the number."""
def max2(x: _Any, y: _Any) -> _Any:
    """The larger of two pairs of floats, lane by lane."""
def max_value(dtype: _Any) -> _Any:
    """The largest finite value of a type."""
def mbarrier_arrive(mbarrier: _Any, cta_id: _Any=None) -> _Any:
    """Each thread arrives at an mbarrier of this block, or of block `cta_id`."""
def mbarrier_arrive_expect_tx(mbarrier: _Any, tx: _Any) -> _Any:
    """Expects `tx` more bytes, and arrives."""
def mbarrier_expect_tx(mbarrier: _Any, tx: _Any) -> _Any:
    """Makes the mbarrier's phase wait for `tx` more bytes."""
def mbarrier_wait_parity(mbarrier: _Any, parity: _Any) -> _Any:
    """Waits until the mbarrier's phase of this parity is over. The first phase has parity 0."""
def meta_var(value: _Any) -> _Any:
    """The value itself."""
def min(a: _Any, b: _Any, *more: _Any) -> _Any:
    """The smaller value; of a number and NaN, the number."""
def min2(x: _Any, y: _Any) -> _Any:
    """The smaller of two pairs of floats, lane by lane."""
def min_value(dtype: _Any) -> _Any:
    """The lowest finite value of a type."""
def mma_fill(dtype: _Any, local_size: _Any, local_ptr: _Any, offset: _Any) -> _Any:
    """Zeroes `local_size` registers of an accumulator."""
def mma_gemm_blockscaled(A: _Any, B: _Any, C: _Any, SFA: _Any, SFB: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, *, k_start: _Any, sf_a_granularity_k: _Any, sf_b_granularity_k: _Any, sf_layout: _Any=None) -> _Any:
    """Multiplies 4-bit floats into a fragment, with a float8 scale for each 16 along K."""
def mma_store(dtype: _Any, m: _Any, n: _Any, dst_ptr: _Any, src_ptr: _Any, src_offset: _Any, dst_stride: _Any) -> _Any:
    """Stores a warp's 16 by 16 accumulator in rows that are `dst_stride` apart."""
def mul2(x: _Any, y: _Any) -> _Any:
    """The products of two pairs of floats."""
def named_barrier_arrive(barrier_id: _Any, thread_count: _Any) -> _Any:
    """Arrives at a numbered barrier of `T.sync_threads` without waiting."""
def nearbyint(x: _Any, *, dtype: _Any=None) -> _Any:
    """Rounds to the nearest whole number, ties to even."""
def nextafter(x1: _Any, x2: _Any) -> _Any:
    """The float next to `x1` in the direction of `x2`."""
def no_set_max_nreg() -> _Any:
    """Leaves every warp the registers that it was launched with."""
def parallel(start: _Any, stop: _Any=None, step: _Any=None, *, annotations: _Any=None) -> _Any:
    """A loop that each thread runs in order, like `range`."""
def pdl_sync() -> _Any:
    """Waits for the kernel before this one in the stream."""
def pdl_trigger() -> _Any:
    """Lets the next kernel of the stream start early."""
def popcount(x: _Any, *, dtype: _Any=None) -> _Any:
    """The number of bits that are set."""
def pow(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x` to the power `y`."""
def prefetch_l1(addr: _Any) -> _Any:
    """Starts bringing an element's line into a GPU's L1 cache."""
def prefetch_l2(addr: _Any, eviction_policy: _Any=None) -> _Any:
    """The same for the L2 cache, where the line may be marked to be evicted last."""
def prefetchu_l1(addr: _Any) -> _Any:
    """The same for the uniform cache."""
def print(obj: _Any=None, msg: _Any='', warp_group_id: _Any=0, warp_id: _Any=0) -> _Any:
    """Prints a scalar, or a buffer as a table: once if all threads have the same, else from each."""
def ptx_arrive_cluster_barrier(mbarrier: _Any, cta_id: _Any=None) -> _Any:
    """Each thread arrives at an mbarrier of this block, or of block `cta_id`."""
def ptx_commit_group() -> _Any:
    """Makes a group of the copies that the thread has started."""
def ptx_cp_async(dst_access_ptr: _Any, src_access_ptr: _Any, num_elems: _Any, predicate: _Any=None) -> _Any:
    """Starts a copy of up to 16 bytes from global to shared memory; zeros unless `predicate` holds."""
def ptx_fence_barrier_init() -> _Any:
    """Does nothing, since the compiler puts this instruction wherever it is needed."""
def ptx_ldmatrix(trans: _Any, num: _Any, src_access_ptr: _Any, dst_access_ptr: _Any, *older: _Any) -> _Any:
    """Loads `num` matrices of 8 by 8 halfwords. Each lane points to one row."""
def ptx_mma(dtype: _Any, shape: _Any, A_layout: _Any, B_layout: _Any, A_dtype: _Any, B_dtype: _Any, C_dtype: _Any, multiplicand_a: _Any, a_index: _Any, multiplicand_b: _Any, b_index: _Any, accumulator: _Any, c_index: _Any, saturate: _Any, operator: _Any=None) -> _Any:
    """One `mma.sync` of a warp, on each lane's registers from the given indices on."""
def ptx_wait_group(num: _Any) -> _Any:
    """Waits until at most `num` of the thread's groups of copies are pending."""
def ptx_wgmma_rs(dtype: _Any, wgmma_prefix: _Any, b_is_k_major: _Any, a_dtype_abbrv: _Any, b_dtype_abbrv: _Any, accum_dtype_abbrv: _Any, A_buf: _Any, A_offset: _Any, B_desc: _Any, B_offset: _Any, C_data: _Any, C_offset: _Any, scale_out: _Any, scale_in_a: _Any, scale_in_b: _Any) -> _Any:
    """Starts one `wgmma` whose left operand is in registers."""
def ptx_wgmma_ss(dtype: _Any, wgmma_prefix: _Any, a_is_k_major: _Any, b_is_k_major: _Any, a_dtype_abbrv: _Any, b_dtype_abbrv: _Any, accum_dtype_abbrv: _Any, A_desc: _Any, A_offset: _Any, B_desc: _Any, B_offset: _Any, C_data: _Any, C_offset: _Any, scale_out: _Any, scale_in_a: _Any, scale_in_b: _Any) -> _Any:
    """Starts one `wgmma` of two shared matrices. Their offsets count 16 bytes."""
def ramp(base: _Any, stride: _Any, lanes: _Any) -> _Any:
    """The vector `base, base + stride, ...`. As an index, it reads or writes a vector."""
def reads(*regions: _Any) -> _Any:
    """Accepted and ignored: the compiler finds the accesses itself."""
def reduce(buffer: _Any, out: _Any, reduce_type: _Any, dim: _Any, clear: _Any, batch: _Any=1, annotations: _Any=None) -> _Any:
    """The reduction that `reduce_type` names, such as "sum" or "absmax"."""
def reduce_absmax(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, nan_propagate: _Any=None, annotations: _Any=None) -> _Any:
    """The largest absolute value along `dim`."""
def reduce_abssum(buffer: _Any, out: _Any, dim: _Any=-1, batch: _Any=1, annotations: _Any=None, *, clear: _Any=True) -> _Any:
    """Sums absolute values along `dim`."""
def reduce_bitand(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, annotations: _Any=None) -> _Any:
    """The bitwise and along `dim`."""
def reduce_bitor(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, annotations: _Any=None) -> _Any:
    """The bitwise or along `dim`."""
def reduce_bitxor(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, annotations: _Any=None) -> _Any:
    """The bitwise exclusive or along `dim`."""
def reduce_max(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, nan_propagate: _Any=None, annotations: _Any=None) -> _Any:
    """The maximum along `dim`."""
def reduce_min(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, nan_propagate: _Any=None, annotations: _Any=None) -> _Any:
    """The minimum along `dim`."""
def reduce_sum(buffer: _Any, out: _Any, dim: _Any=-1, clear: _Any=True, batch: _Any=1, annotations: _Any=None) -> _Any:
    """Sums along `dim`, in the type of `out`."""
def reducer_init(reducer: _Any, init: _Any=None) -> _Any:
    """Starts a reducer; `init` counts once in each element."""
def reducer_update(target: _Any, value: _Any) -> _Any:
    """Contributes to one element of a reducer."""
def reinterpret(value: _Any, dtype: _Any) -> _Any:
    """The same bits as another type of the same size. The arguments may come in either order."""
def reshape(src: _Any, shape: _Any) -> _Any:
    """The same memory with another shape, in row-major order."""
def rng_init(seed: _Any, seq: _Any=None, off: _Any=0, generator: _Any='curandStatePhilox4_32_10_t') -> _Any:
    """Starts the thread's random numbers at number `off` of sequence `seq`, by default its own."""
def rng_rand() -> _Any:
    """The thread's next random uint32."""
def rng_rand_float(bit: _Any=32, dist: _Any='uniform') -> _Any:
    """A random float: "uniform" above 0 and up to 1, or standard "normal"."""
def round(x: _Any, rounding_mode: _Any='ties-to-even') -> _Any:
    """Rounds to the nearest whole number."""
def rsqrt(x: _Any, *, dtype: _Any=None) -> _Any:
    """One over the square root."""
def sblock(name: _Any='', no_realize: _Any=False) -> _Any:
    """A `with` body that groups statements. Safe values that are set in it end with it."""
def serial(start: _Any, stop: _Any=None, step: _Any=None, *, annotations: _Any=None) -> _Any:
    """A loop that each thread runs in order, like `range`."""
def set_max_nreg(reg_count: _Any, is_inc: _Any) -> _Any:
    """Changes how many registers each thread of the warp group may use."""
def shfl_down(value: _Any, delta: _Any, width: _Any=32, mask: _Any=None) -> _Any:
    """The value of the lane `delta` above this one."""
def shfl_sync(value: _Any, srcLane: _Any, width: _Any=32, mask: _Any=None) -> _Any:
    """The value of lane `srcLane`."""
def shfl_up(value: _Any, delta: _Any, width: _Any=32, mask: _Any=None) -> _Any:
    """The value of the lane `delta` below this one."""
def shfl_xor(value: _Any, delta: _Any, width: _Any=32, mask: _Any=None) -> _Any:
    """The value of the lane whose number is this one's xor `delta`."""
def shift_left(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x << y`."""
def shift_right(x: _Any, y: _Any, *, dtype: _Any=None) -> _Any:
    """`x >> y`."""
def shuffle_elect(thread_extent: _Any) -> _Any:
    """True in one thread of each `thread_extent`; with 0, in one thread of the block."""
def sigmoid(x: _Any, *, dtype: _Any=None) -> _Any:
    """`1 / (1 + exp(-x))`."""
def sin(x: _Any, *, dtype: _Any=None) -> _Any:
    """The sine."""
def sinh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The hyperbolic sine."""
def sqrt(x: _Any, *, dtype: _Any=None) -> _Any:
    """The square root."""
def stg128(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def stg256(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def stg32(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def stg64(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def sts128(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def sts32(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def sts64(dst: _Any, value: _Any, pred: _Any=None) -> _Any:
    """Stores that many bits from `dst` on, if `pred` holds."""
def sub2(x: _Any, y: _Any) -> _Any:
    """The differences of two pairs of floats."""
def symbolic(name: _Any, dtype: _Any='int32') -> _Any:
    """A size that each call reads from its arguments, with no recompilation."""
def sync_grid() -> _Any:
    """Waits for every thread of every block."""
def sync_threads(barrier_id: _Any=None, arrive_count: _Any=None) -> _Any:
    """Waits for the block's threads, or for `arrive_count` of them at a numbered barrier."""
def sync_warp(mask: _Any=None) -> _Any:
    """Waits for the lanes of the warp."""
def syncthreads_and(predicate: _Any) -> _Any:
    """Waits for the block; 1 if the predicate holds in every thread."""
def syncthreads_count(predicate: _Any) -> _Any:
    """Waits for the block; the number of threads where the predicate holds."""
def syncthreads_or(predicate: _Any) -> _Any:
    """Waits for the block; 1 if the predicate holds in any thread."""
def tan(x: _Any, *, dtype: _Any=None) -> _Any:
    """The tangent."""
def tanh(x: _Any, *, dtype: _Any=None) -> _Any:
    """The hyperbolic tangent."""
def tcgen05_after_thread_sync() -> _Any:
    """Does nothing, since the compiler puts this instruction wherever it is needed."""
def tcgen05_before_thread_sync() -> _Any:
    """Does nothing, since the compiler puts this instruction wherever it is needed."""
def tcgen05_cp_warpx4(smem_src: _Any, tmem_dst: _Any, tmem_col_offset: _Any=0, *, use_2cta: _Any=False) -> _Any:
    """Starts copying scale factors to tensor memory: four columns for each 128 words."""
def tcgen05_gemm(A: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, *, mbar: _Any, use_2cta: _Any=False, annotations: _Any=None) -> _Any:
    """Starts a GEMM into tensor memory, which arrives at `mbar` when it is complete."""
def tcgen05_gemm_blockscaled(A: _Any, B: _Any, C: _Any, SFA_tmem: _Any, SFB_tmem: _Any, transpose_A: _Any=False, transpose_B: _Any=False, clear_accum: _Any=False, wg_wait: _Any=0, mbar: _Any=None, *, k_start: _Any, sf_a_granularity_k: _Any, sf_b_granularity_k: _Any, use_2cta: _Any=False) -> _Any:
    """Like `T.tcgen05_gemm`, with a power of two for each run of elements along K."""
def tcgen05_mma_arrive(mbar: _Any, arrive_2cta: _Any=False) -> _Any:
    """Arrives once, when the MMAs started so far are complete."""
def tcgen05_sf_warp_transpose(smem_src: _Any) -> _Any:
    """One warp puts each 128 words of scale factors in the order that `T.tcgen05_cp_warpx4` reads."""
def thread_binding(start: _Any, stop: _Any=None, thread: _Any=None, *, annotations: _Any=None) -> _Any:
    """The thread's index along an axis such as "threadIdx.x"."""
def thread_return() -> _Any:
    """Ends the calling thread."""
def tma_copy(src: _Any, dst: _Any, *, barrier: _Any=None, cluster_mask: _Any=None, leader_scope_threads: _Any=None, eviction_policy: _Any=None, annotations: _Any=None) -> _Any:
    """Starts a copy between global and shared memory. A load holds up the phase of `barrier` until it has landed; a store is awaited by `T.tma_store_wait`."""
def tma_gather4(src: _Any, dst: _Any, col: _Any, rows: _Any, *, barrier: _Any, swizzle: _Any=None, eviction_policy: _Any=None, annotations: _Any=None) -> _Any:
    """Starts loading parts of four rows. The mbarrier must be told to expect their bytes."""
def tma_gather4_bytes(K_box: _Any, dtype: _Any) -> _Any:
    """The bytes that `T.tma_gather4` moves."""
def tma_load(descriptor: _Any, mbarrier: _Any, smem_ptr: _Any, *rest: _Any) -> _Any:
    """Each thread starts to load one box. Its coordinates follow, innermost first, and then an eviction policy."""
def tma_scatter4(src: _Any, dst: _Any, col: _Any, rows: _Any, *, swizzle: _Any=None, eviction_policy: _Any=None, annotations: _Any=None) -> _Any:
    """Starts storing parts of four rows."""
def tma_store_arrive() -> _Any:
    """Ends a group of stores, for `T.tma_store_wait` to count."""
def tma_store_wait(count: _Any=0, read: _Any=True) -> _Any:
    """Waits until at most `count` groups of stores still read their tiles, or still run at all."""
def transpose(src: _Any, dst: _Any, annotations: _Any=None) -> _Any:
    """Copies a tile with its last two axes exchanged."""
def trunc(x: _Any, *, dtype: _Any=None) -> _Any:
    """Rounds toward zero."""
def truncdiv(a: _Any, b: _Any) -> _Any:
    """Integer division that rounds toward zero, as in C."""
def truncmod(a: _Any, b: _Any) -> _Any:
    """The remainder with the sign of `a`, as in C."""
def tvm_access_ptr(ptype: _Any, data: _Any, offset: _Any, extent: _Any, rw_mask: _Any) -> _Any:
    """A pointer to `extent` elements, `offset` after a buffer's `.data`."""
def tvm_storage_sync(storage_scope: _Any) -> _Any:
    """The same as `T.sync_threads`."""
def tvm_thread_allreduce(count: _Any, value: _Any, condition: _Any, result: _Any, *axes: _Any, dtype: _Any=None) -> _Any:
    """Combines a value over the threads along `axes`; each gets the result."""
def tvm_warp_activemask() -> _Any:
    """`T.activemask` as a uint32."""
def tvm_warp_shuffle(mask: _Any, value: _Any, lane: _Any, width: _Any, warp_size: _Any) -> _Any:
    """A warp shuffle with its mask first."""
def tvm_warp_shuffle_down(mask: _Any, value: _Any, lane: _Any, width: _Any, warp_size: _Any) -> _Any:
    """A warp shuffle with its mask first."""
def tvm_warp_shuffle_up(mask: _Any, value: _Any, lane: _Any, width: _Any, warp_size: _Any) -> _Any:
    """A warp shuffle with its mask first."""
def type_annotation(dtype: _Any) -> _Any:
    """The element type, for `T.tvm_access_ptr`."""
def unroll(start: _Any, stop: _Any=None, step: _Any=None, *, explicit: _Any=False, unroll_factor: _Any=None, annotations: _Any=None) -> _Any:
    """A serial loop that is unrolled, fully or by `unroll_factor`."""
def use_swizzle(panel_size: _Any, order: _Any='row', enable: _Any=True) -> _Any:
    """Runs the blocks in panels, so that neighbours share cached data."""
def var(dtype: _Any, name: _Any='') -> _Any:
    """A new symbol."""
def vectorized(start: _Any, stop: _Any=None, *, annotations: _Any=None) -> _Any:
    """A loop of independent iterations that each thread runs with vector instructions."""
def view(src: _Any, shape: _Any=None, dtype: _Any=None, strides: _Any=None) -> _Any:
    """The same memory with another shape or element type."""
def wait_wgmma(id: _Any) -> _Any:
    """Waits until at most `id` of the started `wgmma` groups still run."""
def warp_reduce_bitand(value: _Any) -> _Any:
    """Combines the values of the warp's lanes; each gets the result."""
def warp_reduce_bitor(value: _Any) -> _Any:
    """Combines the values of the warp's lanes; each gets the result."""
def warp_reduce_max(value: _Any) -> _Any:
    """Combines the values of the warp's lanes; each gets the result."""
def warp_reduce_min(value: _Any) -> _Any:
    """Combines the values of the warp's lanes; each gets the result."""
def warp_reduce_sum(value: _Any) -> _Any:
    """Combines the values of the warp's lanes; each gets the result."""
def warpgroup_arrive() -> _Any:
    """The fence before a `wgmma` that the program issues. `T.wgmma_gemm` needs none."""
def warpgroup_commit_batch() -> _Any:
    """Makes a group of the `wgmma`s that the program has issued, for `T.wait_wgmma` to count."""
def warpgroup_fence_operand(buffer_or_ptr: _Any, offset: _Any=0, num_regs: _Any=None, dtype: _Any=None) -> _Any:
    """Keeps the uses of a buffer's registers on their side of a fence or wait of such a `wgmma`."""
def warpgroup_wait(num_mma: _Any) -> _Any:
    """The same as `T.wait_wgmma`."""
def wgmma_gemm(A: _Any, B: _Any, C: _Any, transpose_A: _Any=False, transpose_B: _Any=False, policy: _Any=0, clear_accum: _Any=False, annotations: _Any=None) -> _Any:
    """Starts a GEMM with Hopper's `wgmma`; `T.wait_wgmma` awaits it."""
def writes(*regions: _Any) -> _Any:
    """Accepted and ignored: the compiler finds the accesses itself."""
def ws(*warp_group_idx: _Any) -> _Any:
    """Restricts a `with` body to the given groups of 128 threads; -1 is all."""
def ws_op(op_id: _Any) -> _Any:
    """Names the statements of a `with` body for a `T.WSSchedule`."""
def __getattr__(name: str) -> _Any: ...
