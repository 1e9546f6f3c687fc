"""Questions about AMD's GPUs, all of which are answered no."""


def check_hip_availability() -> bool:
    return False


def target_is_hip(target: object) -> bool:
    return False


def target_is_cdna(target: object) -> bool:
    return False


def target_is_gfx950(target: object) -> bool:
    return False
