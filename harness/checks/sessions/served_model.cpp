#include "harness/checks/sessions/served_model.h"

#include "harness/checks/models/recipe.h"
#include "harness/checks/tiny_model.h"

namespace quantgate {

std::string Serving::name() const {
    return fmt::format("{}-kv-{}{}{}", preset, key_type,
                       key_type == value_type ? "" : "-" + value_type,
                       flash_attention ? "-flash" : "");
}

std::vector<Serving> servings(const Capabilities& build, const Target& target) {
    const TinyModels& models = tiny_models().at("served");
    // Where sums are kept in half precision, a batch rounds otherwise than a token alone.
    const double exact = target.on_cpu() && !target.sums_f16_in_half ? 0.01 : 0.03;
    std::vector<Serving> all;
    // Plain, sliding-window, latent, recurrent, and two hybrids.
    for (const char* name : {"llama", "gemma3", "deepseek2", "mamba2", "lfm2", "qwen35"}) {
        if (std::ranges::count(build.architectures, name) == 0) {
            continue;
        }
        const TinyModel& model = models.at(models.contains(name) ? name : "");
        all.push_back({name, model, "F32", "f16", "f16", false, exact});
        all.push_back({name, model, "Q8_0", "q8_0", "q8_0", true, 0.1});
        all.push_back({name, model, "Q4_K_M", "q4_0", "q4_0", true, 0.3});
    }
    return all;
}

ServedModel::ServedModel(const Serving& serving, Workspace& space)
    : folder_(space.scratch / "tiny-"),
      setting_{folder() / "model.gguf",
               {.context = 256,
                .threads = 1,
                .batch = 64,
                .key_type = space.build.type(serving.key_type).id,
                .value_type = space.build.type(serving.value_type).id,
                .flash_attention = serving.flash_attention,
                .sequences = kSequences,
                .keeps_weights = true},
               serving.bound} {
    const Subject subject{Subject::Code::quantizing,
                          cache_key("served", serving.architecture, serving.model, serving.preset)};
    if (space.reuse().fetch(subject, setting_.file, space.inherited)) {
        return;
    }
    protocol::QuantizeModel request = request_for({.preset = serving.preset}, space.build);
    request.source = (folder() / "source.gguf").string();
    request.target = setting_.file.string();
    make_tiny_model(serving.architecture, serving.model, space.worker, request.source);
    space.worker.step("quantizing");
    if (!space.worker.call(request)) {
        throw BuildFailure({"refusal", "the build refused to make " + serving.preset});
    }
    space.reuse().adopt(subject, setting_.file, space.functions_run());
    space.worker.end_session();  // what follows finds the heap as it would with a kept file
}

std::vector<Fault> try_session(const std::vector<Serving>& choices, int64_t trial,
                               Workspace& space) {
    Random random(trial, "session");
    const Serving& serving = choices.at(random.next() % choices.size());
    const ServedModel model(serving, space);
    SessionSetting setting = model.setting();
    Settings& settings = setting.settings;
    settings.context = random.one_in(100) ? 32768 : random.pick({256, 256, 256, 512, 2048});
    settings.batch = random.pick({64, 512});
    settings.threads = random.pick({1, 1, 3});
    settings.unified = random.one_in(2);
    settings.windowed = random.one_in(2);
    Steps steps = random_session(random, settings.context);
    // The fixed sessions show that these go wrong upstream, and here they would hide all else.
    std::erase_if(steps, [&](const Step& step) {
        return step.verb == Step::Verb::shift
                   ? serving.architecture == "deepseek2" && serving.key_type != "f16"
                   : step.verb == Step::Verb::copy && serving.architecture == "gemma3" &&
                         settings.unified && settings.windowed;
    });
    Connection& connection = space.worker.connection();
    const unsigned time_limit = connection.time_limit();
    connection.set_time_limit(time_limit * (1 + settings.context / 512));
    Sha256 unused;
    std::vector<Fault> faults;
    if (const auto fault = run_session(steps, setting, space.worker, unused).fault) {
        faults.emplace_back(shrink_session(steps, *fault, setting, space.worker)).detail +=
            fmt::format(", for {} {} with a context of {} and batches of {}", serving.architecture,
                        serving.name(), settings.context, settings.batch);
    }
    connection.set_time_limit(time_limit);
    return faults;
}

}  // namespace quantgate
