"""Looking at kernels and layouts."""

from tilelang.tools._analyzer import AnalysisResult, Analyzer
from tilelang.tools._plot import plot_fragment_tv, plot_layout

__all__ = ["AnalysisResult", "Analyzer", "plot_fragment_tv", "plot_layout"]
