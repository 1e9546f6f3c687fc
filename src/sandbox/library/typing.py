from dataclasses import _initialize

TYPE_CHECKING = False


class NamedTuple:
    __init__ = _initialize

    def __iter__(self):
        return [getattr(self, name) for name in self.__annotations__]

    def __getitem__(self, key):
        return list(self)[key]


def cast(kind, value):
    return value
