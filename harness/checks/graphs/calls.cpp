// The rarer calls of llama.h, mistaken ones among them, and what the model gives afterwards.

#include <algorithm>

#include "base/text.h"
#include "harness/checks/graphs/damaged_files.h"
#include "harness/checks/graphs/uses.h"
#include "harness/checks/sessions/loading.h"
#include "harness/checks/tiny_model.h"
#include "harness/checks/trials.h"

namespace quantgate {
namespace {

using Batch = protocol::RunBatch;
using MemoryCall = protocol::ChangeMemory;

// A batch's step has pieces of three numbers: the sequences as bits, the first position or -1 for
// the next, and the count of tokens. The last two tokens of each get logits.
//
//   add, image   tokens, and embeddings      mix    the pieces take turns, and all get logits
//   mute         none get logits             bare   without positions, sequences or flags
//   abort        it is aborted on the way    wrong  its tokens are not in the vocabulary
//
// The other steps have the numbers of a ChangeMemory or a SetSwitch. `cut` halves the saved state,
// `adapter` sets one on every matrix until `unadapt`, and `sequences` makes a new context for so
// many.
const Fields kScripts = {
    {"empty", "add; bare; add 1 0 3; bare; add 1 -1 1"},
    {"bare", "bare 1 0 9; bare 1 0 1; bare 1 0 70; bare 1 0 1"},
    {"no-outputs", "mute 1 0 9; mute 1 -1 70 2 0 3; add 2 -1 1; mute 1 -1 1; add 1 -1 2"},
    {"late-start", "add 1 40 5; add 2 7 3 1 -1 1"},
    {"mistakes", "add 1 0 9; add 1 20 2; add 1 3 2; add 8 0 2; wrong 1 -1 2; add 1 12 2 1 9 2; add "
                 "1 -1 2"},
    {"shared-tokens", "add 7 0 9; add 3 -1 2 4 -1 1; add 1 -1 2 2 -1 3; remove 0; add 2 -1 1"},
    {"turns", "mix 4 0 5 1 0 40 2 0 30; mix 2 -1 2 1 -1 2; mix 4 -1 1 1 -1 1"},
    {"remove-from-all",
     "remove -1; add 1 0 9 2 0 12; remove -1 7; add 1 -1 2; remove -1; add 2 -1 3"},
    {"remove-parts", "add 1 0 12; remove 0 5 5; remove 0 40; remove 1; remove 0 3 6; add 1 -1 2; "
                     "remove 0 0 2; remove 0 13; add 1 -1 1"},
    {"idle-copies",
     "add 1 0 12; copy 0 -1 -1 0; copy 2 -1 -1 1; copy 1 -1 -1 0; add 2 -1 2 1 -1 1; "
     "keep 2; add 4 -1 2"},
    {"copy-a-start", "add 1 0 12; copy 1 0 5 0; add 2 -1 2 1 -1 1"},
    {"shift-away", "add 1 0 12; shift 0 0 4 -9; shift 0 4 -1 -4; add 1 -1 2; shift 0 -1 -1 5; "
                   "shift 1 -1 -1 3; add 1 -1 1"},
    {"restore-over-a-shift", "add 1 0 12; save 0; shift 0 -1 -1 5; remove 0; restore 0; add 1 -1 "
                             "2; shift 0 -1 -1 5; keep 1; restore 0; add 1 -1 2"},
    {"copy-over", "add 1 0 12 2 0 5; shift 0 4 -1 3; copy 1 -1 -1 0; add 2 -1 2 1 -1 1"},
    {"divide", "add 1 0 12; divide 0 -1 -1 1; divide 0 4 4 2; divide 0 -1 -1 2; add 1 -1 2"},
    {"embeddings-in-turns", "embeddings 1; mix 4 0 5 1 0 9 2 0 3; mix 2 -1 2 1 -1 2"},
    {"scattered-cut",
     "mix 1 0 9 2 0 9 4 0 9; save 1; remove 1; cut; restore 1; add 2 -1 3 1 -1 1; add 4 -1 1"},
    {"clear", "add 1 0 9 2 0 4; clear 0; add 2 0 3; clear 1; add 1 0 2"},
    {"empty-states", "save -1; restore -1; save 1; add 1 0 4; restore 0; save -1; restore -1; add "
                     "1 -1 2"},
    {"scattered-state", "mix 1 0 9 2 0 9 4 0 9; remove 0; add 2 -1 2; save -1; clear 1; restore "
                        "-1; add 2 -1 1 4 -1 1"},
    {"cut-states", "add 1 0 9 2 0 5; save 0; cut; restore 2; add 2 -1 1 4 -1 2; save -1; cut; "
                   "restore -1; add 1 -1 2"},
    {"other-context",
     "add 1 0 5 4 0 7; save -1; sequences 2; restore -1; add 1 -1 1; save 0; sequences 1; restore "
     "0; add 1 -1 1; save -1; sequences 3; restore -1; add 1 -1 1"},
    {"adapter", "adapter; add 1 0 5; add 1 -1 2; unadapt; add 1 -1 2"},
    {"full", "mix 1 0 120 2 0 120; save 0; remove 0; mute 4 0 16; restore 0; mute 2 -1 136; add 2 "
             "-1 1; remove 2; add 1 -1 1"},
    {"aborted", "threads 4; add 1 0 9; abort 1 -1 3; abort 1 -1 70; abort 1 -1 1; abort 2 -1 5; "
                "threads 1; add 1 -1 2"},
    {"switches", "add 1 0 4; embeddings 1; add 1 -1 4; embeddings 0; add 1 -1 4; causal 0; add 1 "
                 "-1 4; causal 1; add 1 -1 4"},
    {"images", "add 1 0 3; image 1 3 1; image 1 3 1; image 1 -1 4; add 1 -1 2; add 1 20 1"}};

const std::map<std::string, MemoryCall::Action> kChanges = {
    {"remove", MemoryCall::Action::remove},  {"copy", MemoryCall::Action::copy},
    {"divide", MemoryCall::Action::divide},  {"keep", MemoryCall::Action::keep},
    {"shift", MemoryCall::Action::shift},    {"save", MemoryCall::Action::save},
    {"restore", MemoryCall::Action::restore}};

class Script {
  public:
    Script(Worker& worker, fs::path file, const Settings& settings)
        : worker_(worker), file_(std::move(file)), settings_(settings) {
        Llama(worker).load(file_, settings_);
    }

    /// The words get each step's status, and then each sequence's last position.
    Logits run(const std::string& steps, std::string& words) {
        words = "the statuses";
        for (const std::string& step : split(steps, ';')) {
            const std::vector<std::string> parts = split(step, ' ');
            std::vector<int> numbers;
            std::transform(parts.begin() + 1, parts.end(), std::back_inserter(numbers),
                           [](const std::string& word) { return std::stoi(word); });
            worker_.step("taking the step '" + step + "'");
            words += fmt::format(" {}", take(parts[0], numbers));
        }
        words += " and the ends";
        for (int sequence = 0; sequence < settings_.sequences; ++sequence) {
            words += fmt::format(" {}", last_of(sequence));
        }
        return std::move(logits_);
    }

  private:
    int last_of(int sequence) {
        return worker_.call(MemoryCall{MemoryCall::Action::none, sequence}).last;
    }

    int take(const std::string& verb, std::vector<int> numbers) {
        if (kChanges.contains(verb)) {
            numbers.resize(std::max<size_t>(numbers.size(), 3), -1);
            numbers.resize(4);
            const protocol::MemoryState state = worker_.call(MemoryCall{
                kChanges.at(verb), numbers[0], numbers[1], numbers[2], numbers[3], saved_});
            saved_ = verb == "save" ? state.saved : saved_;
            return state.done ? 0 : -1;
        }
        if (verb == "cut") {
            saved_.resize(saved_.size() / 2);
        } else if (verb == "adapter") {
            worker_.call(protocol::SetAdapter{(file_.parent_path() / "adapter.gguf").string()});
        } else if (verb == "unadapt") {
            worker_.call(protocol::SetAdapter{});
        } else if (verb == "sequences") {
            settings_.sequences = numbers[0];
            Llama(worker_).load(file_, settings_);
        } else if (numbers.size() == 1) {
            worker_.call(protocol::SetSwitch{verb, numbers[0]});
        } else {
            return decode(verb, numbers);
        }
        return 0;
    }

    int decode(const std::string& verb, const std::vector<int>& numbers) {
        std::multimap<int, Batch::Entry> entries;  // by their turns
        for (size_t piece = 0; piece < numbers.size(); piece += 3) {
            std::vector<int> sequences = {0, 1, 2, 3};
            std::erase_if(sequences, [&](int bit) { return (numbers[piece] >> bit & 1) == 0; });
            const int start =
                numbers[piece + 1] < 0 ? last_of(sequences[0]) + 1 : numbers[piece + 1];
            for (int i = 0, count = numbers[piece + 2]; i < count; ++i) {
                entries.insert({verb == "mix" ? i : 0,
                                {verb == "wrong" ? 1 << 20 : random_.between(0, 127), start + i,
                                 sequences, verb == "mix" || (verb != "mute" && i >= count - 2)}});
            }
        }
        Batch batch{.form = verb == "bare"    ? Batch::Form::bare
                            : verb == "image" ? Batch::Form::embeddings
                                              : Batch::Form::whole,
                    .abort_after = verb == "abort" ? 3 : 0};
        for (const auto& [turn, entry] : entries) {
            batch.entries.push_back(entry);
        }
        const int status = worker_.call(batch);
        for (int i = 0; status == 0 && i < std::ssize(batch.entries); ++i) {
            if (verb == "bare" ? i == 0 : batch.entries[i].output) {
                Llama(worker_).add_logits(verb == "bare" ? -1 : i, 1, logits_);
            }
        }
        return std::max(status, -1);
    }

    Worker& worker_;
    fs::path file_;
    Settings settings_;
    Random random_{0};
    std::string saved_;
    Logits logits_;
};

}  // namespace

Result perform(const CallsJob& job, Workspace& space) try {
    const TemporaryFolder folder(space.scratch / "tiny-");
    const fs::path file = folder.path() / "model.gguf";
    const std::vector<GgufTensor> tensors =
        make_tiny_model(job.architecture, job.model, space.worker, file);
    write_whole_adapter(folder.path() / "adapter.gguf", Gguf(file));
    Trials trials(space.worker);
    Settings usual = kExact;
    usual.embeddings = job.model.embeddings;
    usual.cpu_only = true;  // other devices cannot be aborted
    usual.sequences = 3;
    usual.context = 85;  // a unified cache then has 256 cells, as each of the others has
    const auto add = [&](const std::string& name, const std::string& steps,
                         const Settings& settings) {
        trials.add(name, [&](std::string& words) {
            return Script(space.worker, file, settings).run(steps, words);
        });
    };
    Settings unified = usual;
    unified.unified = unified.windowed = true;
    for (const auto& [name, steps] : kScripts) {
        add(name, steps, usual);
        add("unified-" + name, steps, unified);
    }
    for (const auto& [name, mode] : {std::pair{"odd-sizes", Mode::odd_sizes},
                                     {"overridden", Mode::overridden},
                                     {"unallocated", Mode::unallocated},
                                     {"saved-again", Mode::saved_again}}) {
        Settings settings = usual;
        settings.mode = mode;
        add(name, mode == Mode::unallocated ? "" : "add 1 0 6; mix 1 -1 20 2 0 9; add 2 -1 1",
            settings);
    }
    try_damaged_files(metadata_for(job.architecture, job.model.keys), tensors, folder.path(),
                      space.worker, trials);
    return trials.finish(cache_key(kScripts, job));
} catch (const BuildFailure& failure) {
    space.worker.end_session();
    return does_not_run(failure.fault.detail);
}

}  // namespace quantgate
