#include <gtest/gtest.h>

#include "base/machine.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/binaries/cross.h"

namespace quantgate {
namespace {

TEST(Systems, AnArmCpuHasAName) {
    EXPECT_EQ(cpu_named_by("Vendor ID: ARM\n  Model name:  Cortex-A55\n  BIOS Model name: x\n"
                           "  Model name:  Cortex-A76\n",
                           "0x41 part 0xd05"),
              "Cortex-A55 and Cortex-A76");
    EXPECT_EQ(cpu_named_by("Model name: -\n", "0x41 part 0xd4f"), "Arm 0x41 part 0xd4f");
}

TEST(Systems, EachQemuGetsHalfFloatsInItsOwnWords) {
    EXPECT_EQ(half_floats_for("qemu-riscv64 version 7.2.19 (Debian)"), "Zfh=true");
    EXPECT_EQ(half_floats_for("qemu-riscv64 version 10.0.2"), "zfh=true,zvfh=true");
}

TEST(Systems, LibrariesGoByOneNameEverywhere) {
    for (const char* file :
         {"libggml-cpu.so.0.9", "ggml-cpu.dll", "libggml-cpu.dylib", "libggml-cpu.0.9.4.dylib"}) {
        EXPECT_EQ(library_name(file), "ggml-cpu") << file;
    }
}

TEST(Systems, NumbersInNamesSortByTheirValues) {
    const std::vector<std::string> names = {"blk",      "blk.1.a",  "blk.1.b",   "blk.2.a",
                                            "blk.10.a", "blk.19.a", "blk.100.a", "blk.a",
                                            "v9",       "v10"};
    for (size_t i = 0; i < names.size(); ++i) {
        for (size_t j = 0; j < names.size(); ++j) {
            EXPECT_EQ(in_natural_order(names[i], names[j]), i < j) << names[i] << " " << names[j];
        }
    }
}

}  // namespace
}  // namespace quantgate
