#pragma once

// Frames between the driver and a worker. The two take strict turns, so one buffer serves both.

#include <array>
#include <functional>

#include "base/wire.h"

namespace quantgate {

enum class Frame : uint32_t {
    request,
    reply,
    callback,
    begin,  ///< The worker forks, and its child serves the session.
    leave,  ///< The session is over.
    ended,  ///< From the worker, when that child has gone for whatever reason.
};

struct FrameHeader {
    Frame frame = Frame::request;
    uint32_t message = 0;
    /// In a request, seconds until it counts as a hang. In a reply, CPU microseconds.
    uint64_t time = 0;
    uint64_t size = 0;      ///< Of the body.
    uint64_t shared = 0;    ///< 1 if the body is in the shared memory, not behind the header.
    uint64_t body_sum = 0;  ///< Of a body behind the header. 0 vouches for nothing.
    uint64_t sum = 0;       ///< Of the fields above. A runner may garble what it passes on.
};

class Channel {
  public:
    /// Each moves all the bytes, or returns false as the other side has gone.
    using Read = std::function<bool(char*, size_t)>;
    using Write = std::function<bool(const char*, size_t)>;

    Channel(Read read, Write write) : read_(std::move(read)), write_(std::move(write)) {}

    void share(std::span<char> memory) { shared_ = memory; }

    template <typename T> bool send(FrameHeader header, const T& body, bool vouch = true) {
        header.size = wire::size_of(body);
        header.shared = header.size > kSmall && header.size <= shared_.size() ? 1 : 0;
        std::string bytes(sizeof header + (header.shared != 0 ? 0 : header.size), 0);
        wire::Writer{header.shared != 0 ? shared_.data() : bytes.data() + sizeof header}.write(
            body);
        header.body_sum = vouch ? sum_of(std::string_view(bytes).substr(sizeof header)) : 0;
        header.sum = sum_of(header);
        wire::Writer{bytes.data()}.write(header);
        return write_(bytes.data(), bytes.size());
    }

    bool receive_header(FrameHeader& header) {
        std::array<char, sizeof header> bytes{};
        const bool whole = read_(bytes.data(), bytes.size());
        header = wire::decode<FrameHeader>({bytes.data(), bytes.size()});
        return whole && header.sum == sum_of(header);
    }

    /// The view lasts until the next frame either way.
    std::optional<std::string_view> receive_body(const FrameHeader& header) {
        if (header.frame > Frame::ended ||
            header.size > (header.shared != 0 ? shared_.size() : kLargest)) {
            return std::nullopt;
        }
        if (header.shared != 0) {
            return std::string_view(shared_.data(), header.size);
        }
        body_.resize(header.size);
        const std::string_view body(body_.data(), body_.size());
        return read_(body_.data(), body_.size()) &&
                       (header.body_sum == 0 || header.body_sum == sum_of(body))
                   ? std::optional(body)
                   : std::nullopt;
    }

  private:
    /// Fletcher's, with no modulus.
    static uint64_t sum_of(std::string_view bytes) {
        uint64_t low = 1;
        uint64_t high = 0;
        for (const char byte : bytes) {
            high += low += static_cast<unsigned char>(byte);
        }
        return (high << 20) + low;
    }

    static uint64_t sum_of(FrameHeader header) {
        header.sum = 0;
        return sum_of(wire::encode(header));
    }

    static constexpr size_t kSmall = 256;
    static constexpr uint64_t kLargest = uint64_t{1} << 34;

    Read read_;
    Write write_;
    std::span<char> shared_;
    std::vector<char> body_;
};

}  // namespace quantgate
