"""Another path to `tilelang.layout.Fragment`."""

from tilelang.layout._layout import Fragment as Fragment
