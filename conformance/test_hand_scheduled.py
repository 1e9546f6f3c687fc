"""TileLang's examples for Hopper and Blackwell agree with their own references in the simulator."""

import subprocess
import sys

import pytest
import suite

SMALL = ["--m=256", "--n=4096", "--k=512"]
SPARSE = "test_sparse_mla_fwd_pipelined(S=2, SKV=512, topk=256, q_start_s_index=300)"


def case(arch, path, *arguments, sizes="", call="", races=False):
    name = " ".join([path, call, *arguments]).strip()
    return pytest.param(arch, path, [sizes, call, *arguments], races, id=name)


CASES = [
    *(
        case("sm_90", f"warp_specialize/example_warp_specialize_gemm_{name}.py", call="main(256, 256, 256)")
        for name in ("barrierpipe_stage2", "copy_0_gemm_1", "copy_1_gemm_0", "softpipe_stage2")
    ),
    case("sm_90", "warp_specialize/example_warp_specialize_gemm_copy_gemm_0_1.py", call="main()"),
    case("sm_90", "warp_specialize/example_warp_specialize_flashmla.py", call="main(kv_ctx=256)"),
    case("sm_90", "deepseek_mla/example_mla_decode_ws.py", call="main(heads=64, kv_ctx=256)", races=True),
    case("sm_90", "deepseek_v32/sparse_mla_fwd_pipelined.py", call=SPARSE, races=True),
    case("sm_90", "deepseek_v32/sparse_mla_fwd_seesaw.py", call=SPARSE),
    case("sm_100", "aws/gemm.py", call="main('gemm_manual', 256, 4096, 256)"),
    case("sm_100", "aws/flash_attention.py", call="main('flash_attention_manual', 1, 2, 512)"),
    case("sm_100", "gemm_tcgen05/gemm_tcgen5mma.py", sizes="256, 256, 512"),
    *(
        case("sm_100", f"gemm_tcgen05/gemm_tcgen5mma_{name}.py", *SMALL, f"--{pair}enable_2cta_tcgen5mma")
        for name in ("ws", "ws_persistent")
        for pair in ("", "no-")
    ),
    case("sm_100", "gemm_tcgen05/gemm_tcgen5mma_ws_persistent_streamk.py", *SMALL, races=True),
    case("sm_100", "gemm_tcgen05/gemm_tcgen5mma_ws_persistent_streamk.py", "--m=256", "--n=9472", "--k=512"),
    case("sm_100", "gemm_tcgen05/gemm_tcgen5mma_ws_clc.py", *SMALL, "--group_size=2", races=True),
    case("sm_100", "gemm_fp8/example_tilelang_gemm_fp8_sm100.py", sizes="256, 256, 256"),
    case("sm_100", "blockscaled_gemm_sm100/gemm_mxfp8_blockscaled_1d1d.py", sizes="256, 8192, 512"),
    case(
        "sm_100",
        "blockscaled_gemm_sm100/grouped_gemm_mxfp8_blockscaled_1d1d.py",
        "--batch-sizes=256,256",
        "--N=8192",
        "--K=512",
        "--no-bench",
    ),
    case("sm_100", "deepseek_v4/fp8_fp4_gemm_1d1d_sm100.py", call="check_correctness(256, 8192, 512)"),
    *(
        case(
            "sm_100",
            f"flash_attention_sm100/{name}_bshd.py",
            call=f"main(1, 2, 512, 128, True, variant={variant!r})",
        )
        for name in ("mha_fwd", "gqa_fwd")
        for variant in ("ss", "ts", "wasp")
    ),
]


@pytest.mark.parametrize(("arch", "path", "arguments", "races"), CASES)
def test_example(arch, path, arguments, races):
    """`races` marks the examples whose own source leaves two accesses unordered."""
    command = [sys.executable, "-m", "tilelang._cli", "run", "--simulate", "--arch", arch]
    command += [suite.HERE / "run_small.py", suite.fetch() / "examples" / path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if races:
        assert "Fault: race" in done.stderr
    else:
        assert done.returncode == 0, done.stderr[-1500:]
