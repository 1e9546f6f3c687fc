from tilelang.transform.pass_config import PassConfigKey
