"""Of TileLang's carver, only `arch.driver` is built."""
