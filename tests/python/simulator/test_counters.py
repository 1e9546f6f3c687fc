import numpy as np
import pytest
from ptx_sources import run_cuda

from tilelang.simulator import Counts, count


@pytest.mark.parametrize(
    ("element", "index", "requests", "conflicts"),
    [
        ("int", "t", 1, 0),
        ("int", "0", 1, 0),
        ("int", "t * 2", 1, 1),
        ("int", "t * 32", 1, 31),
        ("int", "t * 33", 1, 0),
        ("char", "t", 1, 0),
        ("int2", "t", 2, 0),
        ("int4", "t", 4, 0),
        ("int4", "t * 8", 4, 28),
        ("int4", "t * 8 + t % 8", 4, 0),
    ],
)
def test_bank_conflicts(element, index, requests, conflicts):
    prelude = f"extern __shared__ {element} s[];"
    counters = run_cuda("", f"s[{index}] = {{}};", prelude=prelude, shared_bytes=8192)
    assert counters.total == Counts(shared_requests=requests, bank_conflicts=conflicts)


@pytest.mark.parametrize(
    ("index", "sectors", "used"),
    [("t", 4, 128), ("31 - t", 4, 128), ("t + 1", 5, 128), ("t * 8", 32, 128), ("t % 2 * 64", 2, 8)],
)
def test_global_sectors(index, sectors, used):
    counters = run_cuda("int* x", f"x[{index}] = 1;", np.zeros(256, np.int32))
    assert counters.total == Counts(global_sectors=sectors, global_bytes=used)


def test_table_adds_up_launches_by_source_line(tmp_path):
    source = tmp_path / "spread.py"
    source.write_text("A[j] = 1\n")
    with count() as counters:
        for _ in range(2):
            run_cuda(
                "int* x", f'#line 1 "{source}"\nx[(b * 32 + t) * 8] = 1;', np.zeros(8192, np.int32), grid=20
            )
    run_cuda("int* x", "x[0] = 1;", np.zeros(1, np.int32))
    assert str(counters).splitlines() == [
        "line         shared requests  bank conflicts  global sectors  bytes used  tensor-core ops",
        "spread.py:1                                            1,280         12%                   A[j] = 1",
        "total                                                  1,280         12%",
    ]
