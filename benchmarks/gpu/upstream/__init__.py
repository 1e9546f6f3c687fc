"""Our build of a kernel beside upstream's, which is made beforehand on a machine that has upstream."""
