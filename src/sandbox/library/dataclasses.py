def _initialize(self, *values, **named):
    for name, value in (*zip(self.__annotations__, values), *named.items()):
        setattr(self, name, value)
    if hasattr(self, "__post_init__"):
        self.__post_init__()


def dataclass(cls=None, **options):
    if cls is None:
        return dataclass
    cls.__init__ = _initialize
    return cls


def field(default=None, default_factory=None, **options):
    return default_factory() if default_factory else default
