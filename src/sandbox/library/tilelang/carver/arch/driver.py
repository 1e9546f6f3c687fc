from torch.cuda import get_device_properties


def get_num_sms(device=None):
    return get_device_properties().multi_processor_count
