#include "harness/binaries/cpus.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/command.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::vector<std::string> words(const std::string& text) {
    return split(text, ' ');
}

/// `options` are ggml's, and each has a macro of its name.
Cpu x86(const char* name, const char* feature, const std::string& options) {
    Cpu cpu{name,
            "x86",
            {"-DGGML_NATIVE=OFF"},
            words("__linux__ __x86_64__ __SSE__ __SSE2__ __SSE3__ __SSSE3__ __SSE4_1__ __SSE4_2__"),
            {},
            feature};
    for (const std::string& option : words("SSE42 AVX F16C FMA BMI2 AVX2 AVX512")) {
        const bool on = std::ranges::count(words(options), option) > 0;
        cpu.cmake_arguments.push_back(fmt::format("-DGGML_{}={}", option, on ? "ON" : "OFF"));
        for (const std::string& part : words(option == "AVX512" ? "F CD VL DQ BW" : "_")) {
            cpu.macros.insert(cpu.macros.end(), on ? 1 : 0,
                              fmt::format("__{}{}__", option, part == "_" ? "" : part));
        }
    }
    return cpu;
}

struct Emulated {
    std::string name;
    std::string folder;
    std::string processor;
    std::string model;  ///< qemu's.
    std::string options;
    std::string macros;
};

Cpu with_gcc(const Emulated& cpu) {
    const std::string system = triple_of(cpu.processor);
    const std::string qemu = "qemu-" + cpu.processor;
    return {cpu.name,
            cpu.folder,
            words(fmt::format("-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR={0} "
                              "-DCMAKE_C_COMPILER={1}-gcc -DCMAKE_CXX_COMPILER={1}-g++ "
                              "-DGGML_NATIVE=OFF {2}",
                              cpu.processor, system, cpu.options)),
            words("__linux__ " + cpu.macros),
            {cpu.processor, {system + "-g++"}, {qemu, "-L", "/usr/" + system, "-cpu", cpu.model}},
            "",
            {{system + "-g++", "g++-" + system}, {qemu, "qemu-user"}}};
}

Cpu arm(const std::string& name, const std::string& model, const std::string& architecture,
        const std::string& features) {
    Cpu cpu = with_gcc({name, "arm", "aarch64", model, "-DGGML_CPU_ARM_ARCH=" + architecture,
                        "__aarch64__ __ARM_ARCH __ARM_NEON __ARM_FEATURE_FMA"});
    for (const std::string& feature : words(features)) {
        cpu.macros.push_back("__ARM_FEATURE_" + feature);
    }
    if (architecture.find("i8mm") != std::string::npos) {
        // GCC 12 turns the scalar loop of Q5_0's dot product into wrong USDOT instructions.
        cpu.cmake_arguments.emplace_back(
            "-DCMAKE_C_FLAGS_RELEASE=-O3 -DNDEBUG -fno-tree-vectorize");
    }
    return cpu;
}

Cpu sve(int bits) {
    return arm(fmt::format("sve{}", bits),
               fmt::format("max,sve-default-vector-length={}", bits / 8),
               "armv8.6-a+dotprod+i8mm+fp16+sve", "DOTPROD FP16_VECTOR_ARITHMETIC MATMUL_INT8 SVE");
}

/// GCC has RISC-V's vector intrinsics only from version 14 on. Clang takes its libraries, and has
/// no OpenMP there.
Cpu rvv() {
    Cpu cpu = with_gcc({"rvv", "riscv", "riscv64", "rv64,v=true,vext_spec=v1.0,vlen=256,Zfh=true",
                        "-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 "
                        "-DCMAKE_C_COMPILER_TARGET=riscv64-linux-gnu "
                        "-DCMAKE_CXX_COMPILER_TARGET=riscv64-linux-gnu -DGGML_OPENMP=OFF",
                        "__clang__ __riscv __riscv_v __riscv_v_intrinsic __riscv_zfh "
                        "__riscv_zfhmin __riscv_zvfh __riscv_zvfhmin"});
    cpu.cmake_arguments.push_back(
        "-DCMAKE_C_FLAGS_RELEASE=-O3 -DNDEBUG -include " +
        shell_word((resource_folder() / "cmake/cross-tools/rvv_policies.h").string()));
    cpu.tools.compiler = {"clang++-19", "--target=riscv64-linux-gnu"};
    cpu.packages.insert({{"clang-19", "clang-19"}, {"llvm-cov-19", "llvm-19"}});
    return cpu;
}

/// MinGW 10's headers lack what ggml's C files ask of later versions of Windows. GCC aligns that
/// system's stack to only 16 bytes, and keeps AVX registers there as if it had more.
Cpu windows(Cpu cpu) {
    const std::string compiler = kMinGw + std::string("g++-posix");
    const std::string unaligned = "-Wa,-muse-unaligned-vector-move";
    cpu.name = "windows";
    cpu.cmake_arguments.insert(
        cpu.cmake_arguments.end(),
        {"-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_SYSTEM_PROCESSOR=x86_64",
         fmt::format("-DCMAKE_C_COMPILER={}gcc-posix", kMinGw), "-DCMAKE_CXX_COMPILER=" + compiler,
         "-DCMAKE_C_FLAGS=-D_WIN32_WINNT=0x0601 " + unaligned, "-DCMAKE_CXX_FLAGS=" + unaligned});
    std::erase(cpu.macros, "__linux__");
    cpu.macros.insert(cpu.macros.end(), {"_WIN32", "_WIN64", "__MINGW32__", "__MINGW64__"});
    cpu.tools = {"", {compiler}, {"wine"}};
    cpu.packages = {{compiler, "g++-mingw-w64-x86-64-posix"}, {"wine", "wine wine64"}};
    return cpu;
}

Cpu avx2() {
    return x86("avx2", "avx2", "SSE42 AVX F16C FMA BMI2 AVX2");
}

}  // namespace

std::string Cpu::obstacle() const {
    if (!feature.empty() && std::ranges::count(words(cpu_features()), feature) == 0) {
        return fmt::format("{} needs a machine that has it, as it is not emulated", name);
    }
    std::set<std::string> missing;
    for (const auto& [program, package] : packages) {
        if (run_program({program, "--version"}).status == 127) {
            missing.insert(package);
        }
    }
    return missing.empty()
               ? ""
               : fmt::format("{} needs tools that are missing; on Debian, run: apt install {}",
                             name, fmt::join(missing, " "));
}

const std::vector<Cpu>& known_cpus() {
    static const std::vector<Cpu> cpus = {
        avx2(),
        x86("avx", "avx", "SSE42 AVX"),
        x86("sse42", "sse4_2", "SSE42"),
        x86("avx512", "avx512bw", "SSE42 AVX F16C FMA BMI2 AVX2 AVX512"),
        arm("neon", "cortex-a72", "armv8-a", ""),
        arm("dotprod", "neoverse-n1", "armv8.2-a+dotprod+fp16", "DOTPROD FP16_VECTOR_ARITHMETIC"),
        arm("i8mm", "max,sve=off", "armv8.6-a+dotprod+i8mm+fp16",
            "DOTPROD FP16_VECTOR_ARITHMETIC MATMUL_INT8"),
        sve(128),
        sve(256),
        sve(512),
        rvv(),
        with_gcc({"vsx", "powerpc", "ppc64le", "power9", "-DGGML_CPU_POWERPC_CPUTYPE=power9",
                  "__powerpc64__ __PPC64__ __VSX__ __POWER9_VECTOR__"}),
        with_gcc({"s390x", "s390", "s390x", "max",
                  "-DGGML_VXE=ON -DCMAKE_C_FLAGS=-march=z15 -DCMAKE_CXX_FLAGS=-march=z15",
                  "__s390x__ __VEC__ __VXE__ __VXE2__"}),
        windows(avx2())};
    return cpus;
}

}  // namespace quantgate
