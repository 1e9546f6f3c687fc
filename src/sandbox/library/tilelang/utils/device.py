from torch.cuda import get_device_properties


def get_max_dynamic_shared_memory(device=None):
    return get_device_properties().shared_memory_per_block_optin
