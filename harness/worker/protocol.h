#pragma once

// What the driver may ask of a worker. Each request names its reply. Where the build reports a
// failure, the worker ends, and its last words are the case's fault.
//
// A span in a message points into the channel's buffer, and lasts until the next message either
// way. So a request that brings calls back owns its data.
//
// Tensors of a type without blocks travel little-endian. Blocks travel as the build has them.

#include <map>
#include <tuple>

#include "model/llama_api.h"
#include "quant/ggml_api.h"

namespace quantgate::protocol {

/// A worker's first line is this, then the version. Raise it with any change to this file.
constexpr std::string_view kGreeting = "quantgate worker, protocol ";
constexpr int kVersion = 16;

struct Done {};

/// Offers a file for bulk data. The worker takes it if it starts with the proof, which shows that
/// the two processes see the same memory.
struct Share {
    using Reply = bool;
    std::string path;
    uint64_t size = 0;
    uint64_t proof = 0;
};

/// Builds a type's look-up grids, which takes seconds for some.
struct Prepare {
    using Reply = Done;
    int type = 0;
    int threads = 1;
};

/// A worker that has this in its environment notes which of llama.cpp's functions run.
constexpr std::string_view kWatchVariable = "QUANTGATE_WATCH";

/// Has the name of the software driver's path, where that is the device.
constexpr const char* kLavapipeVariable = "QUANTGATE_LAVAPIPE";

/// The addresses of the functions that have run, by the path of each library that is watched.
struct ListEntered {
    using Reply = std::map<std::string, std::vector<uint32_t>>;
    bool or_not = false;  ///< All that are watched.
    bool forget = false;  ///< Afterwards, those that only sessions ran.
};

struct Description {
    std::vector<Type> types;
    std::map<std::string, int> presets;
    std::vector<std::string> environment;   ///< NAME=VALUE
    std::vector<std::string> cpu_features;  ///< Of the CPU backend, as llama.cpp prints them.
    std::vector<std::string> device_features;
    std::string device;                      ///< The selected one's description.
    std::vector<std::string> operations;     ///< The name of each ggml_op.
    std::vector<std::string> architectures;  ///< None unless it can serve ListTensors.
    bool flash_attention = false;  ///< By default, where the model and the device allow it.
};

/// Once a device is selected.
struct Describe {
    using Reply = Description;
};

struct LoadedFile {
    std::string path;  ///< Empty for the worker itself.
    /// Where ggml's commit id lies in the file, if it does.
    uint64_t commit_offset = 0;
    uint64_t commit_size = 0;
};

struct ListLoadedFiles {
    using Reply = std::vector<LoadedFile>;
    bool unix_paths = true;  ///< As a driver outside Wine needs them.
};

struct Device {
    std::string name;
    bool gpu = false;
    std::string description;
};

/// Backends do not survive a fork, so this is for a session.
struct StartBackends {
    using Reply = std::vector<Device>;
    std::string folder;       ///< Of a GGML_BACKEND_DL build's backends.
    std::string cpu_library;  ///< Unless it is empty, the only one to load.
};

/// Unloads all that the device does not need. False if the build has no such device.
struct SelectDevice {
    using Reply = bool;
    std::string name;
};

/// Whether this CPU can run a variant of the CPU backend.
struct ProbeVariant {
    using Reply = bool;
    std::string library;
};

struct QuantizeRows {
    using Reply = Quantized;
    QuantizerCall call;
};

/// Seconds for the repeats together.
struct TimeQuantizer {
    using Reply = double;
    QuantizerCall call;
    int64_t repeats = 0;
};

struct Encode {
    using Reply = std::vector<char>;
    int type = 0;
    std::span<const float> values;
};

struct Decoded {
    std::span<const float> values;
    bool guards_intact = true;
};

struct Dequantize {
    using Reply = Decoded;
    Type type;
    std::span<const char> data;
};

struct Validate {
    using Reply = std::vector<char>;
    int type = 0;
    std::span<const char> data;
    uint64_t piece = 0;
};

struct Compute {
    using Reply = Computed;
    Graph graph;
};

/// Calls functions of ggml.h, and computes the last one's result.
struct Evaluate {
    struct Reply {
        std::array<int64_t, 4> shape{};
        std::vector<float> values;
        std::string refusal;  ///< The assertion that failed, if the session has outlived it.
        bool supported = true;
    };
    /// An earlier term, or numbers, or with neither a null pointer.
    struct Argument {
        int term = -1;
        std::vector<double> numbers;
    };
    struct Term {
        std::string function;  ///< Without "ggml_". An operand has none, and has what follows.
        std::vector<Argument> arguments;
        int type = 0;
        std::array<int64_t, 4> shape{};
        std::vector<float> values;
        bool is_variable = false;  ///< If any is, the reply is the result's gradient by those.
    };
    std::vector<Term> terms;
    int threads = 1;      ///< With several, the graph's allocator reuses memory.
    bool on_cpu = false;  ///< Whatever device was selected.
};

/// Computes the node alone. Its weights must have their bytes. The reply has the result's.
struct Replay {
    using Reply = Computed;
    Node node;
    int threads = 1;
};

// The next four move files to and from a worker on another machine.

struct AppendToFile {
    using Reply = Done;
    std::string path;
    std::string_view bytes;
    uint64_t zeros = 0;  ///< After those, as a hole.
};

struct ReadFromFile {
    using Reply = std::string;
    std::string path;
    uint64_t offset = 0;
    uint64_t most = 0;
};

struct ListFolder {
    using Reply = std::vector<std::string>;
    std::string path;
};

struct RemoveFile {
    using Reply = Done;
    std::string path;
};

struct MetadataOverride {
    enum class Kind { integer, real, flag, text };  ///< In llama.h's order.
    std::string key;
    Kind kind = Kind::text;
    double number = 0;
    std::string text;
};

/// The rest of llama_model_quantize's parameters. One that the build lacks is left out.
struct QuantizeOptions {
    bool leave_output = false;
    bool only_copy = false;
    bool requantize = false;
    bool keep_split = false;
    bool dry_run = false;
    std::vector<int32_t> pruned;  ///< Layers.
    std::vector<MetadataOverride> metadata;
    uint64_t buffer = 0;      ///< Bytes for a tensor's rows; 0 for the build's default.
    bool blank = false;       ///< Write zeros in place of running the quantizers.
    bool may_refuse = false;  ///< Any reported failure is a reply of false.
};

/// Types are ggml's ids, and negative ones leave the choice to the preset. False if the build
/// declares the preset but has no quantizer for it, predates overrides and is given some, or wants
/// an imatrix and is given none.
struct QuantizeModel {
    using Reply = bool;
    std::string source;
    std::vector<std::string> source_parts;  ///< By their real paths, to find their mappings.
    std::string target;
    int preset = 0;
    bool pure = false;
    int output_type = -1;
    int embedding_type = -1;
    std::vector<std::pair<std::string, int>> overrides;  ///< A pattern, and its type.
    std::map<std::string, std::vector<float>> imatrix;
    int threads = 1;
    bool share_tensors = false;  ///< Call back with TensorPiece and TensorBytes.
    QuantizeOptions options;
};

/// What the last QuantizeModel or DryRun logged, less the loader's account of the source.
struct LastLog {
    using Reply = std::string;
};

/// Has the build only choose the types. The reply is its log, or nothing where QuantizeModel's
/// would be false.
struct DryRun {
    using Reply = std::optional<std::string>;
    QuantizeModel recipe;
};

struct TensorShape {
    std::string name;
    std::vector<int64_t> shape;
};

/// The tensors that a model with the metadata of that GGUF file can have.
struct ListTensors {
    using Reply = std::vector<TensorShape>;
    std::string metadata;
};

struct Tokenize {
    using Reply = Tokenized;
    std::string model;  ///< Empty for the last one.
    std::string_view text;
    bool parse_special = false;
    bool add_special = true;
    LlamaFlags flags;
};

/// By the vocabulary of the last Tokenize or LoadModel.
struct Spell {
    using Reply = std::string;
    std::span<const Token> tokens;
    bool special = false;  ///< Those tokens are spelt too.
};

/// As a whole text, with its spaces cleaned up as the vocabulary asks.
struct Detokenize {
    using Reply = std::string;
    std::span<const Token> tokens;
};

/// The tokens that end generation.
struct ListEndings {
    using Reply = std::vector<Token>;
};

/// Replaces the loaded model. With a watch, decoding calls back with Products.
struct LoadModel {
    using Reply = Done;
    std::string model;
    Settings settings;
    std::optional<Watch> watch;
    bool separable = false;  ///< For SeparateNodes.
};

/// The embeddings that libmtmd gives the loaded model for each image, one after the other. Of an
/// image that is cut into tiles, only the last part is taken.
struct EncodeImages {
    using Reply = std::vector<std::vector<float>>;
    std::string library;
    std::string projector;
    std::vector<Image> images;
    int threads = 1;
};

/// From now on, nodes are computed one at a time, so that none are fused. The reply has the count
/// of nodes since the last such request, and the last that was still computed with others.
struct SeparateNodes {
    using Reply = std::pair<int, Node>;
    int first = 0;       ///< So many are still computed together.
    bool shown = false;  ///< Call back with NodeBegins and NodeEnds.
};

/// Decodes tokens at the positions from `start` on, from an empty cache if that is 0. Tokens
/// before the one numbered `first` get no logits.
struct Decode {
    using Reply = Done;
    std::vector<Token> tokens;
    int start = 0;
    int first = 0;
};

/// Decodes pieces of several sequences as one batch. False if the cache has no room.
struct DecodeTogether {
    using Reply = bool;
    struct Piece {
        std::vector<Token> tokens;
        int first = 0;
        int sequence = 0;
        int start = 0;
        int sequences = 1;  ///< So many share its tokens, from that one on. Only the first may.
    };
    std::vector<Piece> pieces;
    bool from_empty = true;
};

/// Any batch, valid or not. The reply is llama_decode's status.
struct RunBatch {
    using Reply = int;
    struct Entry {
        Token token = 0;
        int position = 0;
        std::vector<int> sequences;
        bool output = false;
    };
    enum class Form {
        whole,
        bare,       ///< Tokens alone, as from llama_batch_get_one.
        embeddings  ///< Made-up ones take the place of the tokens.
    };
    std::vector<Entry> entries;
    Form form = Form::whole;
    int abort_after = 0;  ///< The abort callback says yes when it is asked for that time.
};

/// Sets the context's "embeddings", "causal" or "threads". "clear" empties its memory.
struct SetSwitch {
    using Reply = Done;
    std::string name;
    int value = 0;
};

struct MemoryState {
    bool done = true;  ///< False if the build refused.
    int first = -1;    ///< The sequence's positions afterwards.
    int last = -1;
    int window = 0;  ///< The model's, if it has one.
    std::string saved;
};

/// In place of a state's flags: it goes through a file beside the model's.
constexpr int kThroughFile = -1;

/// One of llama.h's calls on a sequence, or with the sequence -1 on them all.
struct ChangeMemory {
    using Reply = MemoryState;
    enum class Action { none, remove, copy, keep, shift, divide, save, restore };
    Action action = Action::none;
    int sequence = 0;
    int from = -1;  ///< Positions; -1 is an open end.
    int to = -1;
    int argument = 0;  ///< A copy's source, a shift's distance, a divisor, or a state's flags.
    std::string_view saved;
};

/// A LoRA adapter in place of any other. An empty path leaves none.
struct SetAdapter {
    using Reply = Done;
    std::string path;
    float scale = 1;
};

/// Adds a row of the values to each layer's output but the first's. None leave it as it was.
struct SetControlVector {
    using Reply = Done;
    std::vector<float> values;
};

/// The vocabulary's special tokens and flags, and each token's attributes.
struct DescribeVocabulary {
    using Reply = std::vector<int32_t>;
};

/// Runs the encoder of a model whose decoder then attends to these tokens.
struct RunEncoder {
    using Reply = Done;
    std::vector<Token> tokens;
};

/// Seconds for decoding the tokens so many times, `step` at once.
struct TimeDecode {
    using Reply = double;
    std::vector<Token> tokens;
    int step = 1;
    int64_t repeats = 0;
};

/// Of the last Decode's tokens: at least one row, and as many as make a message of a fair size.
struct GetLogits {
    using Reply = std::vector<std::span<const float>>;
    int first = 0;
    int count = 0;
};

struct CloseModel {
    using Reply = Done;
};

template <typename... Messages> struct List {
    /// A message's number is its place in its list.
    template <typename Message> static constexpr uint32_t number_of() {
        static_assert((std::is_same_v<Message, Messages> || ...));
        uint32_t number = 0;
        std::ignore = ((std::is_same_v<Message, Messages> || (++number, false)) || ...);
        return number;
    }
};

using Requests =
    List<Share, Prepare, Describe, ListLoadedFiles, StartBackends, SelectDevice, ProbeVariant,
         QuantizeRows, TimeQuantizer, Encode, Dequantize, Validate, Compute, Evaluate, Replay,
         AppendToFile, ReadFromFile, ListFolder, RemoveFile, ListEntered, QuantizeModel, Tokenize,
         Spell, ListEndings, LoadModel, Decode, TimeDecode, GetLogits, DryRun, ListTensors,
         RunEncoder, LastLog, DecodeTogether, ChangeMemory, SetAdapter, Detokenize,
         SetControlVector, DescribeVocabulary, RunBatch, SetSwitch, SeparateNodes, EncodeImages,
         CloseModel>;

struct Products {
    using Reply = Done;
    std::vector<Product> rows;
};

struct CachedTensor {
    std::string key;
    std::optional<std::vector<char>> bytes;
};

/// Values that are about to be quantized. The reply to the last piece says whether that has been
/// done before.
struct TensorPiece {
    using Reply = CachedTensor;
    int type = 0;
    int64_t columns = 0;
    std::span<const float> importance;
    std::span<const float> values;
    bool last = true;
};

struct TensorBytes {
    using Reply = Done;
    std::string key;
    std::span<const char> bytes;
    ListEntered::Reply entered;
};

struct NodeBegins {
    using Reply = Done;
    Node node;
};

struct NodeEnds {
    using Reply = Done;
    std::string result;
};

/// What a worker may ask of the driver while it serves a request.
using Callbacks = List<Products, TensorPiece, TensorBytes, NodeBegins, NodeEnds>;

/// How a session ended. Signals have Linux's numbers.
struct Ending {
    int exit_status = 0;
    int signal = 0;
    bool timed_out = false;
};

constexpr int kKilled = 9;
constexpr int kAlarm = 14;

/// The exit status of a worker whose own code has failed, not the build's.
constexpr int kOwnFailure = 113;
/// Its exit status on a request for a part of it that does not compile against the build.
constexpr int kLeftOut = 114;
/// Its exit status when the build has given up.
constexpr int kBuildFailure = 3;

/// Bulk data is cut into messages of about this many floats, which stay in the CPU's cache.
constexpr size_t kBulkValues = size_t{1} << 17;

}  // namespace quantgate::protocol
