// The sessions suite.

#include "base/text.h"
#include "harness/checks/families.h"
#include "harness/checks/sessions/loading.h"

namespace quantgate {
namespace {

// For sequences with a context of 256 tokens.
const std::vector<std::string> kUsualSessions = {
    // Sequences side by side, and prompts after generation.
    "add 0 40 1 25 2 7; add 0 1 1 1 2 1; add 0 1 2 1; add 1 37 0 1; drop 1; add 1 9 2 1; keep 2; "
    "add 2 3 0 5",
    "add 0 45; add 0 1; add 0 1; back 0 5; add 0 9; copy 0 1; add 0 3 1 4; back 1 30; add 1 8 0 1; "
    "drop 0; add 1 2",
    // The state is saved from scattered cells, and restored into them.
    "add 0 20 1 20; add 0 9 1 9; add 1 9 0 2; save 1; drop 1; add 0 9; restore 2; add 2 3; reload; "
    "add 0 2 2 2; restore 0; add 0 1",
    // The cache fills up, refuses, and is filled again through its holes.
    "add 0 60 1 60; add 1 60 0 20; add 1 130; add 1 250; add 2 200 0 170; add 2 200; add 0 1; drop "
    "1; add 1 90; add 0 1 2 1 1 1"};
const std::string kShifts = "add 0 70 1 30; shift 0 4 32; add 0 1 1 1; add 0 12; shift 0 0 9; "
                            "shift 1 2 5; add 0 2 1 2; save 0; restore 2; add 2 2";
const std::string kShiftThenSave = "add 0 40; shift 0 2 9; save 0; restore 2; add 2 1";
const std::string kCopyThenSave = "add 0 9; copy 0 1; save 1; restore 2; add 2 1";
const std::string kCopyInAWindow = "add 1 1; add 0 138; copy 1 2; add 0 1 1 1 2 1; add 2 250; add "
                                   "2 9; add 2 64; add 2 150; add 2 40";

struct SessionsJob {
    using Answer = Result;
    Serving serving;
    std::vector<std::string> sessions;
    Mode mode = Mode::usual;
    bool shrinks = true;  ///< For a fault that is known, that would only cost time.
};

/// Over two devices, against one.
struct SplitJob {
    using Answer = Result;
    SessionsJob sessions;
};

/// Each session, first with a cache for each sequence and then with one for all.
Result perform(const SessionsJob& job, Workspace& space) {
    const ServedModel model(job.serving, space);
    Result faulty;
    Sha256 hash;
    SweepCounts counts{.calls = 0, .tolerance_used = 0};
    int64_t call = 0;
    for (const std::string& text : job.sessions) {
        const Steps steps = steps_of(text);
        for (const bool unified : {false, true}) {
            SessionSetting setting = model.setting();
            setting.settings.mode = job.mode;
            setting.settings.unified = unified;
            setting.settings.windowed = (call / 2 % 2 == 0) == unified;
            const SessionOutcome outcome = run_session(steps, setting, space.worker, hash);
            if (outcome.fault) {
                const bool shrinks = job.shrinks && faulty.faults.empty();
                faulty.add_fault(call, shrink_session(steps, *outcome.fault, setting, space.worker,
                                                      kShrinkingTime * (shrinks ? 1 : 0)));
                faulty.control.trial = faulty.faults.front().call;
            }
            *counts.calls += outcome.taken;
            counts.tolerance_used =
                std::max(*counts.tolerance_used, outcome.disagreement / setting.bound);
            ++call;
        }
    }
    return faulty.status == Status::fault
               ? faulty
               : Result{.figures = counts, .hashes = {{"output", hash.finish()}}};
}

Result perform(const SplitJob& job, Workspace& space) {
    Target target = space.target;
    const size_t digits = target.device.find_last_not_of("0123456789") + 1;
    // CUDA makes up the devices that the machine lacks.
    target.variables.emplace("GGML_CUDA_DEVICES",
                             std::to_string(std::max(2, std::atoi(&target.device[digits]) + 1)));
    Worker worker(target);
    if (std::ranges::count_if(worker.list_devices(), [&](const Device& device) {
            return lower(device.name).starts_with(target.device.substr(0, digits));
        }) < 2) {
        return {.status = Status::skipped, .detail = "the backend has only one device"};
    }
    worker.connection().set_time_limit(space.worker.connection().time_limit());
    Workspace own{worker, target, space.build, space.cache, space.scratch, space.threads};
    return perform(job.sessions, own);
}

}  // namespace

Plan plan_sessions(const Planning& planning) {
    Plan plan{.protocol = {{"device", planning.target.device}}};
    const bool splits_tensors =
        contains(read_file(planning.target.build.header("llama.h")), "LLAMA_SPLIT_MODE_TENSOR");
    for (const Serving& serving : servings(planning.build, planning.target)) {
        const auto add = [&](const char* part, const auto& job, double cost) {
            if (const CaseId id =
                    CaseId(Family::sessions, serving.architecture, serving.name()) / part;
                planning.selects(id, serving.preset)) {
                plan.cases.push_back({{id, Job(job), {}, cost}, serving.preset, Kind::session});
            }
        };
        // A case with a fault vouches for nothing, so what upstream gets wrong stands apart.
        add("steps", SessionsJob{serving, kUsualSessions}, 1);
        add("shifts", SessionsJob{serving, {kShifts}}, 0.3);
        add("adapter",
            AdapterJob{
                serving,
                split("attn_q attn_qkv attn_output ffn_up ffn_down ffn_down_exps ssm_in ssm_out",
                      ' ')},
            0.2);
        if (serving.preset == "Q8_0") {
            add("outer-adapter", AdapterJob{serving, {"token_embd", "output"}}, 0.2);
        }
        if (serving.preset == "Q8_0" && !planning.target.on_cpu()) {
            add("split-layers", SplitJob{{serving, kUsualSessions, Mode::split_layers}}, 5);
            if (splits_tensors && serving.architecture != "deepseek2" &&
                serving.architecture != "mamba2") {
                add("split-tensors", SplitJob{{serving, kUsualSessions, Mode::split_tensors}}, 5);
            }
        }
        const auto add_known = [&](const char* part, const Serving& own, const std::string& steps) {
            add(part, SessionsJob{.serving = own, .sessions = {steps}, .shrinks = false}, 0.2);
        };
        if (serving.preset == "F32" && serving.architecture == "gemma3") {
            add_known("copy-in-a-window", serving, kCopyInAWindow);
        }
        if (serving.preset == "F32" && serving.architecture == "llama") {
            add_known("shift-then-save", serving, kShiftThenSave);
            add_known("copy-then-save", serving, kCopyThenSave);
            Serving with_yarn = serving;
            with_yarn.model.keys["rope.scaling.type"] = "yarn";
            add_known("shifts-with-yarn", with_yarn, kShifts);
        }
        add("loading", LoadingJob{serving}, 0.2);
    }
    return plan;
}

}  // namespace quantgate
