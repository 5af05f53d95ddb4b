#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>

#include "harness/judge/changes.h"
#include "harness/record/explanation.h"
#include "harness/record/run.h"
#include "harness/record/source_change.h"

namespace quantgate {

struct Judgement {
    Outcome outcome = Outcome::fresh;
    std::string detail;
    Changes change;
    bool undecided = false;  ///< More chunks could still move the outcome either way.
    /// The fraction by which its figure may have got worse, 99 times in 100.
    double worst_loss = 0;
    Why unchecked;  ///< What a pass does not show of this case; empty if it shows all.
};

struct JudgedCase : Judgement {
    Result result;  ///< For a case that this run lacks, only the id, the type and the kind.
    std::optional<Result> before;
    std::string replay;
    std::string explain;  ///< The command that names the tensors behind a model's loss.
    bool fails = false;
    bool has_reproducer = false;
    bool expected = false;  ///< It would fail, but for --expect.
};

/// One that --cpu added.
struct OtherCpu {
    std::string name;
    bool emulated = false;
    std::string instruction_sets;
};

/// What follows from something that was not checked.
enum class Effect { blocking, worth_knowing, not_applicable };

/// A case, a scope or a changed file of which a pass would show less than it seems to.
struct Unchecked {
    std::string id;
    Why why;
    Effect effect = Effect::blocking;
    bool expected = false;  ///< It would block, but for --expect.
};

/// What a pass could rest on.
enum class Grounds {
    none,
    cases,    ///< Something that was asked for was measured.
    shard,    ///< It may well be empty; the merged run is not.
    no_code,  ///< The libraries are made from no changed file.
};

/// A file among the others of its model, by paired tests.
struct Rank {
    int place = 1;                    ///< From the best, which is 1.
    std::vector<CaseId> ties;         ///< Those that share the place.
    std::optional<CaseId> beaten_by;  ///< The smallest of the smaller files that beat it, if any.
};

/// All that was found out, as yet with no verdict.
struct Evidence {
    Grounds grounds = Grounds::none;
    std::string why_no_grounds = "nothing was measured";
    std::vector<std::string> expectations;  ///< The globs of --expect.
    std::vector<JudgedCase> cases;          ///< Sorted by id.
    std::vector<Unchecked> unchecked;
    Fields provenance;
    Fields baseline_provenance;  ///< Empty without a baseline.
    Protocols protocols;
    Protocols baseline_protocols;
    std::vector<std::string> warnings;
    std::vector<std::string> local_notes;
    std::optional<Explanation> explanation;
    std::string signature;  ///< Equal for runs with the same cases and hashes.
    std::optional<SourceChange> source_change;
    std::optional<Bisection> bisection;
    std::vector<OtherCpu> cpus;
    std::map<CaseId, Rank> ranks;
    std::map<CaseId, LossChange> costs;  ///< Of a grid's cells, against the plain setting.
    std::string setting;                 ///< The one in which two runs differ on purpose, if any.
    std::string command;                 ///< Repeats the run, with files by their names alone.

    [[nodiscard]] std::span<const JudgedCase> cases_of(const CaseId& scope) const;

    [[nodiscard]] bool has_failure() const {
        return std::ranges::any_of(cases, &JudgedCase::fails);
    }

    /// Null if there is no case of that id.
    [[nodiscard]] const JudgedCase* find(const CaseId& id) const;
};

/// What becomes of baseline cases that the run did not select.
enum class Unselected { omit, list };

struct DiffOptions {
    bool strict = false;
    /// Both sides were built to be compared, so whatever the second cannot do, it has lost.
    bool one_machine = false;
    /// In a bisection, the build's types and presets in lower case. It predates any others.
    std::optional<std::set<std::string>> existing_types;
    /// The same in a bisection, or where the baseline is of another version. Which sweeps and
    /// options of llama_model_quantize these have then goes by the build's headers.
    std::set<std::string> types_across_versions;
    /// The baseline is a shipped one of another version. This command judges the change alone.
    std::string across_versions;
    /// The runs are a stored pair, so each failure that was stored with them holds.
    bool as_measured = false;
    std::optional<double> max_kld;
    std::vector<std::string> expectations;
    Unselected unselected = Unselected::omit;
    std::vector<std::string> filters;  ///< Globs on the ids to report; none means all.
    /// A replay is "quantgate COMMAND FLAGS", with the case's filter.
    std::string command;
    std::string flags;
    bool explains = false;  ///< `explain` takes those flags too.
};

/// Holds `after` against `before`, or alone if that is null. Throws if they cannot be compared.
Evidence compare_runs(const Run* before, const Run& after, const DiffOptions& options);

/// For each undecided case, how many chunks its next round should have: twice as many, or as many
/// as its budget and `available` allow. Cases that can get no more are left out.
std::map<CaseId, int> next_rounds(const Evidence& evidence,
                                  const std::function<int(const JudgedCase&)>& available);

}  // namespace quantgate
