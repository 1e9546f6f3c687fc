"""Answers as an A100 would, which is the chip that the target `cuda` stands for."""


class _Properties:
    major, minor = 8, 0
    multi_processor_count = 108
    shared_memory_per_block_optin = 163 * 1024
    warp_size = 32


def is_available():
    return _assumed(True)


def get_device_properties(device=None):
    return _assumed(_Properties())


def get_device_capability(device=None):
    return _assumed((_Properties.major, _Properties.minor))
