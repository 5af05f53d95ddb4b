/* ggml's inline assembly leaves out the tail and mask policies, which clang 19 insists on. These
   macros supply GNU as's defaults. Only the names of macros are case-sensitive. */
__asm__(".macro vsetvli to, count, width, group, tail=tu, mask=mu\n"
        "VSETVLI \\to, \\count, \\width, \\group, \\tail, \\mask\n"
        ".endm\n"
        ".macro vsetivli to, count, width, group, tail=tu, mask=mu\n"
        "VSETIVLI \\to, \\count, \\width, \\group, \\tail, \\mask\n"
        ".endm");
