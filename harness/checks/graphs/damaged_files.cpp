#include "harness/checks/graphs/damaged_files.h"

#include <fstream>

#include "base/text.h"
#include "harness/checks/tiny_model.h"

namespace quantgate {

void try_damaged_files(const std::map<std::string, GgufValue>& metadata,
                       const std::vector<GgufTensor>& sound, const fs::path& folder, Worker& worker,
                       Trials& trials) {
    using Tensors = std::vector<GgufTensor>;
    const fs::path file = folder / "damaged.gguf";
    const auto load = [&](const std::string& name) {
        trials.note(name, [&] {
            try {
                Llama(worker).load(file, {.context = 64, .threads = 1, .cpu_only = true});
            } catch (const BuildFailure& failure) {
                if (!contains(failure.fault.detail, "llama_model_load_from_file failed")) {
                    throw;
                }
                worker.end_session();
                return "a refusal";
            }
            return "a model";
        });
    };
    const auto add = [&](const char* name, void (*damage)(Tensors&), double share = 1) {
        Tensors tensors = sound;
        damage(tensors);
        write_gguf(file, metadata, tensors);
        fs::resize_file(file,
                        static_cast<uintmax_t>(share * static_cast<double>(fs::file_size(file))));
        load(name);
    };
    for (const auto& [name, place, byte] : {std::tuple{"magic", 0, 'X'},
                                            {"version-0", 4, 0},
                                            {"version-1", 4, 1},
                                            {"version-2", 4, 2},
                                            {"version-99", 4, 99},
                                            {"tensor-count", 15, 0x7f},
                                            {"key-count", 23, 0x7f},
                                            {"key-length", 30, 1}}) {
        write_gguf(file, metadata, sound);
        std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(place).put(byte);
        load(name);
    }
    add("long-name", [](Tensors& all) { all.back().name.resize(64, 'x'); });
    add("five-dimensions", [](Tensors& all) { all.back().shape.resize(5, 1); });
    add("negative-size", [](Tensors& all) { all.back().shape[0] *= -1; });
    add("too-many-values", [](Tensors& all) { all.back().shape.assign(4, 1 << 16); });
    add("too-many-bytes", [](Tensors& all) { all.back().shape.assign(2, int64_t{1} << 31); });
    add("retired-type", [](Tensors& all) { all.back().type = 4; });
    add("unknown-type", [](Tensors& all) { all.back().type = 999; });
    add("no-rows", [](Tensors& all) { all.back().shape = {0}; });
    add("repeated-tensor", [](Tensors& all) { all.push_back(all.back()); });
    add("no-tensors", [](Tensors& all) { all.clear(); });
    add(
        "cut-file", [](Tensors& /*all*/) {}, 0.9);
    add(
        "cut-header", [](Tensors& all) { all.clear(); }, 0.5);
}

}  // namespace quantgate
