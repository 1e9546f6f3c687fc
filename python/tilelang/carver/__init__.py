"""Of TileLang's carver, only the descriptions of devices are built."""
