#include "harness/worker/lavapipe.h"

#include <algorithm>

#include "base/folders.h"
#include "base/text.h"
#include "harness/worker/protocol.h"

namespace quantgate {

const std::vector<LavapipePath>& lavapipe_paths() {
    // On its cooperative matrices, of 8 by 8, ggml writes only the first tile of a product.
    static const std::vector<LavapipePath> paths = {
        {"lavapipe", "COOPMAT INTEGER_DOT_PRODUCT"},
        {"lavapipe-dot", "COOPMAT", "mul_mmq* mul_mat_vecq* quantize_* flash_attn*"},
        {"lavapipe-fp32", "COOPMAT INTEGER_DOT_PRODUCT F16", "mul_mm.comp mul_mm_* flash_attn*"}};
    return paths;
}

const LavapipePath* lavapipe_path(const std::string& device) {
    const auto found = std::ranges::find(lavapipe_paths(), device, &LavapipePath::device);
    return found == lavapipe_paths().end() ? nullptr : &*found;
}

std::map<std::string, std::string> LavapipePath::variables() const {
    // ggml takes a software driver only by its number.
    std::map<std::string, std::string> values{{"VK_LOADER_DRIVERS_SELECT", "lvp_*"},
                                              {"GGML_VK_VISIBLE_DEVICES", "0"},
                                              {protocol::kLavapipeVariable, device}};
    for (const std::string& feature : split(lacks, ' ')) {
        values["GGML_VK_DISABLE_" + feature] = "1";
    }
    if (!values.contains("GGML_VK_DISABLE_INTEGER_DOT_PRODUCT")) {
        values["GGML_VK_FORCE_MMVQ"] = "1";
    }
    const fs::path own = data_folder() / "vulkan";
    std::error_code ignored;
    for (const fs::path& driver : fs::directory_iterator(own / "share/vulkan/icd.d", ignored)) {
        values["VK_DRIVER_FILES"] = driver.string();
        values["LD_LIBRARY_PATH"] = (own / "lib").string();  // it needs its own C++ library
    }
    return values;
}

}  // namespace quantgate
