_members = []


def auto():
    _members.append(None)
    return len(_members)
