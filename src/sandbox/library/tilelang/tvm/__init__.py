from tilelang._core import dtype as DataType
from tilelang.tvm import tirx as tir
