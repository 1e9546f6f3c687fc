def Target(target, host=None):
    return target
