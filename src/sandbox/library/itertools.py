def product(*columns, repeat=1):
    rows = [()]
    for column in columns * repeat:
        rows = [(*row, item) for row in rows for item in column]
    return rows


def chain(*columns):
    return [item for column in columns for item in column]
