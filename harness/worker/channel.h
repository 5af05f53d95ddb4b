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
    uint64_t size = 0;    ///< Of the body.
    uint64_t shared = 0;  ///< 1 if the body is in the shared memory, not behind the header.
};

class Channel {
  public:
    /// Each moves all the bytes, or returns false as the other side has gone.
    using Read = std::function<bool(char*, size_t)>;
    using Write = std::function<bool(const char*, size_t)>;

    Channel(Read read, Write write) : read_(std::move(read)), write_(std::move(write)) {}

    void share(std::span<char> memory) { shared_ = memory; }

    template <typename T> bool send(FrameHeader header, const T& body) {
        header.size = wire::size_of(body);
        header.shared = header.size > kSmall && header.size <= shared_.size() ? 1 : 0;
        std::string bytes = wire::encode(header);
        bytes.append(header.shared != 0 ? 0 : header.size, 0);
        wire::Writer{header.shared != 0 ? shared_.data() : bytes.data() + sizeof header}.write(
            body);
        return write_(bytes.data(), bytes.size());
    }

    bool receive_header(FrameHeader& header) {
        std::array<char, sizeof header> bytes{};
        const bool whole = read_(bytes.data(), bytes.size());
        header = wire::decode<FrameHeader>({bytes.data(), bytes.size()});
        return whole;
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
        return read_(body_.data(), body_.size())
                   ? std::optional(std::string_view(body_.data(), body_.size()))
                   : std::nullopt;
    }

  private:
    static constexpr size_t kSmall = 256;
    static constexpr uint64_t kLargest = uint64_t{1} << 34;

    Read read_;
    Write write_;
    std::span<char> shared_;
    std::vector<char> body_;
};

}  // namespace quantgate
