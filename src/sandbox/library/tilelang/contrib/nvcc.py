from torch.cuda import get_device_capability


def get_target_compute_version(target=None):
    major, minor = get_device_capability()
    return f"{major}.{minor}" if target is None else _unknown()


def parse_compute_version(compute_version):
    return tuple(int(part) for part in compute_version.split("."))
