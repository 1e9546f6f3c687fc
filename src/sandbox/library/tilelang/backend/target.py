from argparse import Namespace


def determine_target(target="auto", return_object=False):
    if target != "auto":
        return _unknown()
    return _assumed(Namespace(kind=Namespace(name="cuda")) if return_object else "cuda")
