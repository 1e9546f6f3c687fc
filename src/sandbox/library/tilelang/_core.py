class LayoutMap:
    trace, swizzled, widest_swizzle, substitute = trace, swizzled, widest_swizzle, substitute
