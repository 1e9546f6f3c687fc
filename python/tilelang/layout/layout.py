"""Another path to `tilelang.layout.Layout`."""

from tilelang.layout._layout import Layout as Layout
