"""The names in `T` that other modules define. Each is imported on first use."""

ELSEWHERE = {
    name: module
    for module, names in (
        ("tilelang.layout", ("Layout", "Fragment", "PartialFragment")),
        ("tilelang.tvm.tirx", ("BufferLoad", "Call", "StringImm")),
        ("tilelang.tvm.ir", ("Range",)),
        ("tilelang.language.tile_schedule", ("BaseTileScheduler", "PersistentTileScheduler")),
        (
            "tilelang.language.warp_specialize",
            (
                "WSID",
                "WSInstr",
                "WSOpRef",
                "WSPipeline",
                "WSRole",
                "WSSchedule",
                "WSScope",
                "WSSync",
                "WSSyncKind",
                "annotate_ws_schedule",
                "make_blockscaled_gemm_layout",
            ),
        ),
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
