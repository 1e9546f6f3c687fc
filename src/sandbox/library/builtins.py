_UNMODELLED = (
    " BaseException Ellipsis Exception GeneratorExit KeyboardInterrupt NotImplemented StopIteration SystemExit"
    " aiter anext ascii bin breakpoint bytearray bytes chr compile complex delattr dir eval exec exit format"
    " globals hash help hex id input issubclass locals memoryview oct open ord quit slice super vars "
)
frozenset = set
iter = list


class object:
    def __init__(self):
        pass


def _best(items, key, default, beats):
    items = list(items[0] if len(items) == 1 else items)
    if not items:
        return default
    best = items[0]
    for item in items[1:]:
        if beats(key(item), key(best)) if key else beats(item, best):
            best = item
    return best


def min(*items, key=None, default=None):
    return _best(items, key, default, lambda a, b: a < b)


def max(*items, key=None, default=None):
    return _best(items, key, default, lambda a, b: a > b)


def sum(items, start=0):
    for item in items:
        start = start + item
    return start


def any(items):
    for item in items:
        if item:
            return True
    return False


def all(items):
    return not any(not item for item in items)


def sorted(items, key=None, reverse=False):
    result = []
    for item in reversed(items) if reverse else items:
        place = len(result)
        while place and (key(item) < key(result[place - 1]) if key else item < result[place - 1]):
            place -= 1
        result.insert(place, item)
    return reversed(result) if reverse else result


def reversed(items):
    return list(items)[::-1]


def enumerate(items, start=0):
    items = list(items)
    return zip(range(start, start + len(items)), items)


def map(function, *columns):
    return [function(*row) for row in zip(*columns)]


def filter(function, items):
    return [item for item in items if (function(item) if function else item)]


def next(items, default=None):
    return items.pop(0) if items else default


def round(number, digits=None):
    if digits is None:
        return int(_rint(number))
    if isinstance(number, int):
        return number if digits >= 0 else int(_rint(number / 10**-digits)) * 10**-digits
    return _rint(number * 10**digits) / 10**digits


def pow(base, exponent):
    return base**exponent


def divmod(a, b):
    return a // b, a % b


class _Number:
    value = property(lambda self: self)  # A member of an `Enum` is modelled by its value.

    def bit_length(self):
        bits, rest = 0, abs(self)
        while rest:
            bits, rest = bits + 1, rest >> 1
        return bits

    def is_integer(self):
        return self == int(self)


class _Str:
    value = property(lambda self: self)

    def startswith(self, prefix):
        return any(self[: len(p)] == p for p in (prefix if isinstance(prefix, tuple) else [prefix]))

    def endswith(self, suffix):
        return any(not s or self[-len(s) :] == s for s in (suffix if isinstance(suffix, tuple) else [suffix]))

    def removeprefix(self, prefix):
        return self[len(prefix) :] if self.startswith(prefix) else self

    def removesuffix(self, suffix):
        return self[: len(self) - len(suffix)] if self.endswith(suffix) else self

    def split(self, separator=None):
        if separator is None:
            return filter(None, self.replace("\n", " ").split(" "))
        if len(self) > 200:
            return _unknown()
        parts = [""]
        for letter in self:
            parts[-1] += letter
            if parts[-1][-len(separator) :] == separator:
                parts[-1] = parts[-1][: -len(separator)]
                parts.append("")
        return parts

    def join(self, items):
        return sum([(self if i else "") + item for i, item in enumerate(items)], "")

    def replace(self, old, new):
        return new.join(self.split(old)) if old in self else self

    def strip(self, letters=" \t\n"):
        while self and self[0] in letters:
            self = self[1:]
        while self and self[-1] in letters:
            self = self[:-1]
        return self

    def isdigit(self):
        return self != "" and all(letter in "0123456789" for letter in self)

    def _translate(self, old, new):
        return "".join(new[list(old).index(letter)] if letter in old else letter for letter in self)

    def lower(self):
        return self._translate("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")

    def upper(self):
        return self._translate("abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")


class _Dtype(_Str):
    """Stands for PyTorch's and NumPy's dtypes too."""

    bits = property(_bits)
    lanes = property(_lanes)
    bytes = itemsize = property(lambda self: (self.bits * self.lanes + 7) // 8)
    is_floating_point = property(lambda self: "float" in self)

    def as_torch(self):
        return self

    def with_lanes(self, lanes):
        scalar = self.removesuffix(f"x{self.lanes}")
        return _dtype(scalar if lanes == 1 else f"{scalar}x{lanes}")

    def is_float4(self):
        return self.startswith("float4")


class _List:
    def append(self, item):
        _splice(self, None, None, (item,))

    def extend(self, items):
        _splice(self, None, None, items)

    def insert(self, place, item):
        place = place + len(self) if place < 0 else place
        _splice(self, place, place, (item,))

    def pop(self, place=-1):
        item = self[place]
        place %= len(self)
        _splice(self, place, place + 1, ())
        return item

    def remove(self, item):
        self.pop(self.index(item))

    def clear(self):
        _splice(self, 0, None, ())

    def sort(self, **options):
        _splice(self, 0, None, sorted(self, **options))

    def reverse(self):
        _splice(self, 0, None, reversed(self))

    def copy(self):
        return list(self)

    def index(self, item):
        return [place for place, each in enumerate(self) if each == item][0]

    def count(self, item):
        return len([each for each in self if each == item])


class _Set(_List):
    def add(self, item):
        if item not in self:
            self.append(item)

    def union(self, other):
        return {*self, *other}


class _Dict:
    keys = list
    values = _values
    copy = dict
    union = dict

    def items(self):
        return zip(self, _values(self))

    def get(self, key, default=None):
        return self[key] if key in self else default

    def setdefault(self, key, default=None):
        self[key] = self.get(key, default)
        return self[key]

    def update(self, *other, **more):
        for key, value in dict(*other, **more).items():
            self[key] = value

    def pop(self, key, default=None):
        value = self.get(key, default)
        if key in self:
            place = list(self).index(key)
            _splice(self, place, place + 1, ())
        return value
