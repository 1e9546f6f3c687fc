"""Sets the gain that the timing model gives each scheduling technique beside its published gain.

The kernels are our own, so their sizes of gain can match only roughly. It needs no GPU.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tilelang
from benchmarks.timing import gemms
from examples.attention_by_hand import attention_by_hand
from examples.gemm import gemm

H100_SMS, B200_SMS = 132, 148


class Effect(NamedTuple):
    technique: str
    published: str
    gpu: str
    make: Callable[..., Any]
    without: dict[str, Any]
    having: dict[str, Any]


_attention = functools.partial(attention_by_hand, 2, 16, 8192, 128)
_causal = functools.partial(attention_by_hand, 1, 8, 8192, 128, causal=True)
_shallow, _deep = (functools.partial(gemms.hopper, 8192, 8192, K) for K in (512, 16384))
_square = functools.partial(gemms.hopper, 4096, 4096, 4096, blocks=128)
_blackwell = functools.partial(gemms.blackwell, 4096, 8192, 4096)


def _plain(**configs: bool) -> Any:
    return gemm(4096, 8192, 4096, block_N=256, num_stages=3).with_attr("tilelang_pass_configs", configs)


EFFECTS = [
    Effect(
        "Two warp groups take turns",
        "+9 to 12%",
        "H100",
        functools.partial(_attention, overlaps=False),
        {"takes_turns": False},
        {},
    ),
    Effect("A product runs under the softmax", "+14%", "H100", _attention, {"overlaps": False}, {}),
    Effect("Heaviest causal blocks first", "+9 to 13%", "H100", _causal, {"longest_first": False}, {}),
    Effect("Persistent with overlap, K=512", "+10%", "H100", _shallow, {}, {"blocks": H100_SMS}),
    Effect("Persistent with overlap, K=16384", "+2%", "H100", _deep, {}, {"blocks": H100_SMS}),
    Effect("Persistent alone, K=512", "-1%", "H100", _shallow, {}, {"blocks": H100_SMS, "overlaps": False}),
    Effect("Cluster of two with multicast", "+4%", "H100", _square, {}, {"multicasts": True}),
    Effect("Roles", "+22%", "B200", _plain, {"tl.disable_warp_specialized": True}, {}),
    Effect("Tiled epilogue", "+22%", "B200", _blackwell, {"piece": 256}, {}),
    Effect("Two blocks for each MMA", "+7%", "B200", _blackwell, {}, {"paired": True}),
    Effect("Persistent", "+3%", "B200", functools.partial(_blackwell, paired=True), {}, {"blocks": B200_SMS}),
    Effect(
        "Epilogue under the next tile",
        "+3%",
        "B200",
        functools.partial(_blackwell, paired=True, blocks=B200_SMS),
        {},
        {"sums": 2},
    ),
]
"""From FlashAttention-3 (arXiv 2407.08608), FlashInfer's pull request 2890, Triton's Gluon tutorial on
persistence, the fast.cu write-up, and Pallas's Blackwell tutorial."""


def main() -> None:
    print(f"{'Technique':36}{'GPU':6}{'published':>11}{'estimated':>11}   microseconds")
    for technique, published, gpu, make, *options in EFFECTS:
        target = f"cuda -arch={'sm_90a' if gpu == 'H100' else 'sm_100a'}"
        before, after = (
            tilelang.compile(make(**each), target=target).estimate(gpu=gpu).seconds for each in options
        )
        print(
            f"{technique:36}{gpu:6}{published:>11}{before / after - 1:>+11.1%}   "
            f"{before * 1e6:.0f} to {after * 1e6:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
