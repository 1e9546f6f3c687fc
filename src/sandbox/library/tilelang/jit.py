from tilelang import JITImpl, compile, jit
