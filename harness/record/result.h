#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fault.h"
#include "harness/record/case_id.h"
#include "harness/record/figures.h"
#include "harness/record/file_mix.h"
#include "harness/record/margins.h"
#include "harness/record/tools.h"

namespace quantgate {

using Fields = std::map<std::string, std::string>;

/// Empty if there is no such field.
inline std::string field_of(const Fields& fields, const std::string& name) {
    return fields.contains(name) ? fields.at(name) : "";
}

/// By scope.
using Protocols = std::map<CaseId, Fields>;

/// What a case measures, which decides how it is judged.
enum class Kind {
    quantizer,   ///< One input through one quantizer.
    format,      ///< Fixed bytes through one decoder.
    kernel,      ///< A sweep of one operation.
    search,      ///< Random trials.
    score,       ///< A file's logits against the reference's.
    reference,   ///< The same for the unquantized model.
    perplexity,  ///< A file's logits, with no reference.
    imported,    ///< Another program's figures.
    tokenizer,
    paths,
    generation,
    benchmark,
    speed,
    survey,      ///< The operations on quantized data that have no sweep.
    file,        ///< What llama_model_quantize makes of a weightless model.
    tiny_model,  ///< One architecture, quantized and run with seeded weights.
    graph,       ///< The logits of such a model in F32.
    session,     ///< What a server does with its memory, adapters and files.
    uses,        ///< What came of several calls, such as with an adapter or a pre-tokenizer.
    tool,        ///< The file that one of llama.cpp's programs writes.
    likeness,    ///< A file's embeddings, ranks, long texts or generations against the reference's.
};

/// As stored runs spell them.
constexpr std::array<std::string_view, 21> kKindNames = {
    "quantizer", "format",     "kernel", "search",     "score",     "reference", "perplexity",
    "imported",  "tokenizer",  "paths",  "generation", "benchmark", "speed",     "survey",
    "file",      "tiny model", "graph",  "session",    "uses",      "tool",      "likeness"};

/// The type of figures that the kind has, with none measured.
Figures no_figures(Kind kind);

enum class Status {
    ok,
    fault,
    skipped,  ///< The case cannot apply here.
    absent,   ///< It could not be measured, which fails if the baseline has it.
};

/// Enough of one chunk for a paired test without stored logits.
struct ChunkRecord {
    double nll = 0;  ///< Means over the scored tokens, as are `kld` and `same_top`.
    double kld = 0;
    double same_top = 0;
    double kld_max = 0;
};

struct TensorRecord {
    std::string type;
    std::string sha256;
    double error = 0;  ///< Importance-weighted RMSE, as a fraction of the weights' size.
    /// The weighted errors' sum under fixed random signs, in standard deviations. It moves as far
    /// as the rounding of the weights does. A tensor without errors has none.
    std::optional<double> signed_error;

    bool operator==(const TensorRecord& other) const {
        return type == other.type && sha256 == other.sha256;
    }
};

using TensorRecords = std::map<std::string, TensorRecord>;

/// In a baseline's fault, these accept its cause in any call, and any cause in its call.
constexpr int64_t kAnyCall = -1;
inline const std::string kAnyCause = "*";

/// One of a case's faults. A case goes on after a fault, so that a known one hides no other.
struct CallFault {
    int64_t call = 0;  ///< Its place among the case's calls, paths or prompts.
    std::string cause;
    std::string detail;  ///< Not stored.
};

/// How a result was come by, as opposed to what was found.
struct Control {
    std::optional<int64_t> chunk_budget;  ///< The most chunks that an undecided case may take.
    std::optional<int64_t> trial;         ///< The call or the seed that gave a fault.
    bool lossy = false;                   ///< The reference was a .kld file.
    std::vector<double> roundings;        ///< Mean KLD with each further rounding.
    PythonTrace python;                   ///< Not stored.
};

/// How the contents of a use start if it crashed or was refused.
inline const std::string kFails = "fails: ";

/// One case, as measured.
struct Result {
    CaseId id;
    std::string type;
    Kind kind = Kind::score;
    Status status = Status::ok;
    std::string cause;  ///< Of a fault, or the trouble for which a case was skipped.
    std::string detail;
    std::string reason;  ///< Why a fault is accepted; empty if it is not.
    std::string warning;
    Figures figures;
    Margins margins;
    Control control;
    Fields hashes;        ///< sha256 of such parts as "tensors", "tokens", "logits" or "output".
    std::string answers;  ///< For a benchmark, whether each task was answered rightly.
    /// The protocol's chunks, which `figures` and `hashes` cover, then any further evidence.
    std::vector<ChunkRecord> chunks;
    TensorRecords tensors;
    FileMix mix;
    /// In a few words: each key and tensor of a tool's file, or what came of each use.
    Fields contents;
    std::vector<CallFault> faults;  ///< May be empty if `cause` says it all.

    [[nodiscard]] bool measured() const { return status == Status::ok || status == Status::fault; }

    /// Its figures, or none measured if they are of another type.
    template <typename T> [[nodiscard]] const T& as() const {
        static const T kNone;
        return std::holds_alternative<T>(figures) ? std::get<T>(figures) : kNone;
    }

    /// The same, to be changed.
    template <typename T> T& edit() {
        return std::holds_alternative<T>(figures) ? std::get<T>(figures) : figures.emplace<T>();
    }

    [[nodiscard]] const Scores& scores() const { return as<Scores>(); }

    /// Records one of several faults. The first stands for them all.
    void add_fault(int64_t call, const Fault& fault);

    void fail(const Fault& fault) {
        status = Status::fault;
        cause = fault.cause;
        detail = fault.detail;
    }

    /// Its own margin, or else the default.
    [[nodiscard]] double margin(Margin which) const;

    /// One field of its first `count` chunks.
    [[nodiscard]] std::vector<double> per_chunk(double ChunkRecord::*field, size_t count) const;
};

/// Figures, margins and control under one set of names, as files and reports have them.
Metrics columns_of(const Result& result);

/// Undoes that, for a result that has its kind.
void set_columns(Result& result, Metrics columns);

}  // namespace quantgate
