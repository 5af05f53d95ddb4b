#include <memory>

#include <curl/curl.h>

#include "base/files.h"
#include "base/interrupt.h"
#include "harness/server/http.h"

namespace quantgate {
namespace {

constexpr size_t kLongestReply = 32 * kMiB;

size_t take_bytes(char* bytes, size_t /*one*/, size_t count, void* body) {
    auto& text = *static_cast<std::string*>(body);
    return text.append(bytes, count).size() > kLongestReply ? 0 : count;
}

int wants_to_stop(void* stop, curl_off_t /*a*/, curl_off_t /*b*/, curl_off_t /*c*/,
                  curl_off_t /*d*/) {
    return *static_cast<const std::atomic<bool>*>(stop) || interrupt_signal() != 0 ? 1 : 0;
}

}  // namespace

HttpReply exchange_with(const HttpRequest& request, const std::atomic<bool>& stop) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                   curl_easy_cleanup);
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
    if (started != CURLE_OK || !curl || !headers) {
        throw Error("libcurl did not start");
    }
    curl_slist_append(headers.get(), "Expect:");
    if (!request.key.empty()) {
        curl_slist_append(headers.get(), ("Authorization: Bearer " + request.key).c_str());
    }
    HttpReply reply;
    const auto set = [&](CURLoption option, auto value) {
        curl_easy_setopt(curl.get(), option, value);
    };
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_USERAGENT, "quantgate/" QUANTGATE_VERSION);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(1000 * request.seconds));
    set(CURLOPT_WRITEFUNCTION, take_bytes);
    set(CURLOPT_WRITEDATA, &reply.body);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, wants_to_stop);
    set(CURLOPT_XFERINFODATA, &stop);
    if (const char* certificates = std::getenv("SSL_CERT_FILE")) {
        set(CURLOPT_CAINFO, certificates);
    }
    if (!request.json.empty()) {
        set(CURLOPT_POSTFIELDS, request.json.c_str());
    }
    const CURLcode code = curl_easy_perform(curl.get());
    stop_if_interrupted();
    if (code == CURLE_WRITE_ERROR) {
        throw ServerTrouble("the server's reply passes the limit of {} MiB", kLongestReply / kMiB);
    }
    if (code != CURLE_OK) {
        return {.trouble = curl_easy_strerror(code), .stalled = code == CURLE_OPERATION_TIMEDOUT};
    }
    curl_off_t wait = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &wait);
    reply.retry_after = static_cast<double>(wait);
    return reply;
}

}  // namespace quantgate
