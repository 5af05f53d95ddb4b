#include "harness/run/codec.h"

#include <nlohmann/json.hpp>

#include "harness/explain/explanation.h"
#include "harness/run/case.h"
#include "harness/run/offer.h"

namespace quantgate {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Type, id, label, block, bytes, needs_importance,
                                   has_plain_encoder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fingerprints, quantizing, computing, own)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Offer, types, presets, fingerprints)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ChunkRecord, nll, kld, same_top, kld_max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorRecord, type, sha256, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, id, type, status, cause, detail, reason, warning,
                                   metrics, hashes, answers, chunks, tensors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reproducer, summary, source)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parting, tensor, layer, operation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Suspect, tensor, note, kld)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorstToken, chunk, position, kld, context, reference_top, top)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Explanation, id, cause, summary, loss, parting, tensors, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, cause, detail)

void to_json(json& out, const Isolated& in) {
    out = json::array({in.payload, in.error, in.trial, in.fault ? json(*in.fault) : json()});
}

void from_json(const json& in, Isolated& out) {
    out = {.payload = in[0], .error = in[1], .trial = in[2]};
    if (!in[3].is_null()) {
        out.fault = in[3].get<Fault>();
    }
}

// CBOR, unlike JSON text, carries any bytes and any double unchanged.
template <typename T> std::string encode(const T& value) {
    std::string bytes;
    json::to_cbor(json(value), bytes);
    return bytes;
}

template <typename T> T decode(const std::string& bytes) {
    return json::from_cbor(bytes).get<T>();
}

template std::string encode(const Offer&);
template std::string encode(const Result&);
template std::string encode(const Isolated&);
template std::string encode(const Reproducer&);
template Reproducer decode(const std::string&);
template std::string encode(const Explanation&);
template Explanation decode(const std::string&);
template Offer decode(const std::string&);
template Result decode(const std::string&);
template Isolated decode(const std::string&);

}  // namespace quantgate
