"""The names in `T` that other modules define. Each is imported on first use."""

ELSEWHERE = {
    name: module
    for module, names in (
        ("tilelang.layout", ("Layout", "Fragment", "PartialFragment")),
        ("tilelang.language.tile_schedule", ("BaseTileScheduler", "PersistentTileScheduler")),
        (
            "tilelang.cuda.intrinsics",
            (
                "TensorCoreIntrinEmitter",
                "TensorCoreIntrinEmitterWithLadderTransform",
                "get_ldmatrix_offset",
                "get_mma_micro_size",
                "get_swizzle_layout",
                "make_mma_swizzle_layout",
                "mma_store_index_map",
            ),
        ),
    )
    for name in names
}
