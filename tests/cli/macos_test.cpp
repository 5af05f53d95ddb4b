// What can be shown of macOS without a Mac.

#include "base/error.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/binaries/compile.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

TEST_F(Cli, TheWorkerLinksForMacOsAndItsLibrariesAreRead) {
    const Build build = find_build(std::string(trim(must("$ROOT/scripts/install-llama macos"))));
    ASSERT_TRUE(build.is_for_macos());
    EXPECT_EQ(build.libraries.size(), 4);
    const auto base = open_binary(build.library("ggml-base"));
    EXPECT_EQ(base->processor(), "aarch64");
    EXPECT_THAT(base->soname(), testing::MatchesRegex(R"(libggml-base\.[0-9]+\.dylib)"));
    EXPECT_TRUE(base->symbols().exported.contains("ggml_quantize_chunk"));
    EXPECT_TRUE(
        open_binary(build.library("llama"))->symbols().imported.contains("ggml_quantize_chunk"));
    EXPECT_NE(base->loaded_bytes(), read_file(build.library("ggml-base")));

    compile_worker(build, worker_recipe(build), path("worker"),
                   [](const std::string& /*key*/, const auto& make) { return make(); });
    const Symbols worker = open_binary(path("worker"))->symbols();
    for (const char* name :
         {"llama_process", "llama_model_quantize", "llama_state_get_data", "vm_protect"}) {
        EXPECT_TRUE(worker.imported.contains(name)) << name;
    }
    EXPECT_THAT(gate("check --build $BUILDS/macos").err, HasSubstr("on a Mac"));

    const std::string bytes = read_file(build.library("ggml"));
    for (const size_t size : {20, 200, 2000}) {
        write_file(path("cut.dylib"), bytes.substr(0, size));
        EXPECT_THROW(std::ignore = open_binary(path("cut.dylib"))->symbols(), Error) << size;
    }
}

}  // namespace
}  // namespace quantgate
