#pragma once

// Plain values as bytes, for pipes and cache keys. Not a stored format.
//
// A struct's fields are found by the compiler, so none can be left out. The worker is compiled on
// users' machines from this header too, which is why it needs nothing but the standard library.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace quantgate::wire {

/// Numbers travel little-endian. This turns them from that order to this machine's, and back.
inline void turn(void* numbers, size_t count, size_t size) {
    if constexpr (std::endian::native == std::endian::big) {
        for (char* first = static_cast<char*>(numbers); size > 1 && count-- > 0; first += size) {
            std::reverse(first, first + size);
        }
    }
}

/// Of every run of numbers, so that a view of it can be used where it lies.
constexpr size_t kAlignment = 8;

struct AnyField {
    template <typename T> operator T() const;
};

template <typename T, typename... Fields> constexpr size_t field_count() {
    if constexpr (requires { T{Fields()..., AnyField()}; }) {
        return field_count<T, Fields..., AnyField>();
    } else {
        return sizeof...(Fields);
    }
}

/// Calls `visit` with all the fields of a struct.
template <typename T, typename Visit> void with_fields(T& value, Visit visit) {
    constexpr size_t kCount = field_count<std::remove_const_t<T>>();
    static_assert(kCount <= 18, "split the struct");
#define QUANTGATE_FIELDS(count, ...)   \
    if constexpr (kCount == (count)) { \
        auto& [__VA_ARGS__] = value;   \
        visit(__VA_ARGS__);            \
    }
    QUANTGATE_FIELDS(1, a)
    QUANTGATE_FIELDS(2, a, b)
    QUANTGATE_FIELDS(3, a, b, c)
    QUANTGATE_FIELDS(4, a, b, c, d)
    QUANTGATE_FIELDS(5, a, b, c, d, e)
    QUANTGATE_FIELDS(6, a, b, c, d, e, f)
    QUANTGATE_FIELDS(7, a, b, c, d, e, f, g)
    QUANTGATE_FIELDS(8, a, b, c, d, e, f, g, h)
    QUANTGATE_FIELDS(9, a, b, c, d, e, f, g, h, i)
    QUANTGATE_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
    QUANTGATE_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
    QUANTGATE_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
    QUANTGATE_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
    QUANTGATE_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
    QUANTGATE_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
    QUANTGATE_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
    QUANTGATE_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
    QUANTGATE_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
#undef QUANTGATE_FIELDS
    static_assert(kCount > 0 || std::is_empty_v<T>, "only plain structs can be encoded");
}

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <typename T>
concept Sequence = requires(T value) {
    value.begin();
};

template <typename T>
concept Optional = requires(T value) {
    value.has_value();
};

template <typename T>
concept Variant = requires(T value) {
    value.valueless_by_exception();
};

/// A class that travels as its text.
template <typename T>
concept Spelt = requires(T value) {
    T(value.str());
};

/// A type that says where something is, not what it is, stays out of keys.
template <typename T>
concept Unkeyed = T::kUnkeyed;

/// Without a buffer, it only counts.
struct Writer {
    char* out = nullptr;
    bool for_key = false;
    size_t size = 0;

    void put(const void* data, size_t count, size_t each = 1) {
        if (out != nullptr && count > 0) {
            std::memcpy(out + size, data, count * each);
            turn(out + size, count, each);
        }
        size += count * each;
    }

    template <typename T> void write(const T& value) {
        if constexpr (Number<T>) {
            put(&value, 1, sizeof value);
        } else if constexpr (std::is_array_v<T>) {
            write(std::string_view(value));
        } else if constexpr (Spelt<T>) {
            write(value.str());
        } else if constexpr (Variant<T>) {
            write(uint64_t{value.index()});
            std::visit([&](const auto& held) { write(held); }, value);
        } else if constexpr (Optional<T>) {
            write(value.has_value());
            if (value) {
                write(*value);
            }
        } else if constexpr (Sequence<T>) {
            using Item = typename T::value_type;
            write(uint64_t{value.size()});
            if constexpr (Number<Item>) {
                put("\0\0\0\0\0\0\0", -size % kAlignment);
                put(value.data(), value.size(), sizeof(Item));
            } else {
                for (const Item& item : value) {
                    write(item);
                }
            }
        } else if constexpr (requires { typename T::first_type; }) {
            write(value.first);
            write(value.second);
        } else if (!(Unkeyed<T> && for_key)) {
            with_fields(value, [&](const auto&... fields) { (write(fields), ...); });
        }
    }
};

/// A span or a string_view that it reads points into the bytes. So a big-endian machine turns the
/// numbers where they lie, and can read a message only once.
struct Reader {
    std::string_view bytes;
    size_t at = 0;

    const char* take(uint64_t count, size_t size) {
        if (count > (bytes.size() - at) / size) {
            throw std::length_error("a message is cut short");
        }
        char* first = const_cast<char*>(bytes.data()) + at;
        turn(first, count, size);
        at += count * size;
        return first;
    }

    template <typename T> T read() {
        T value{};
        read(value);
        return value;
    }

    template <typename T> void read(T& value) {
        if constexpr (Number<T>) {
            std::memcpy(&value, take(1, sizeof value), sizeof value);
        } else if constexpr (Spelt<T>) {
            value = T(read<std::string>());
        } else if constexpr (Variant<T>) {
            read_one_of(value, read<uint64_t>());
        } else if constexpr (Optional<T>) {
            value = read<bool>() ? T(read<typename T::value_type>()) : T();
        } else if constexpr (Sequence<T>) {
            read_items(value, read<uint64_t>());
        } else if constexpr (requires { typename T::first_type; }) {
            read(value.first);
            read(value.second);
        } else {
            with_fields(value, [&](auto&... fields) { (read(fields), ...); });
        }
    }

    template <typename... T> void read_one_of(std::variant<T...>& value, uint64_t index) {
        ((index-- == 0 ? read(value.template emplace<T>()) : void()), ...);
    }

    template <typename T> void read_items(T& value, uint64_t count) {
        using Item = typename T::value_type;
        if constexpr (Number<Item>) {
            take(-at % kAlignment, 1);
            const auto* first = reinterpret_cast<const Item*>(take(count, sizeof(Item)));
            if constexpr (std::is_aggregate_v<T>) {  // an array
                std::memcpy(&value, first, count == value.size() ? sizeof value : 0);
            } else {
                value = T(first, first + count);
            }
        } else {
            for (value.clear(); count > 0; --count) {
                if constexpr (requires { typename T::mapped_type; }) {
                    read(value[read<typename T::key_type>()]);
                } else {
                    read(value.emplace_back());
                }
            }
        }
    }
};

template <typename T> size_t size_of(const T& value, bool for_key = false) {
    Writer counter{nullptr, for_key};
    counter.write(value);
    return counter.size;
}

template <typename T> std::string encode(const T& value, bool for_key = false) {
    std::string bytes(size_of(value, for_key), 0);
    Writer{bytes.data(), for_key}.write(value);
    return bytes;
}

template <typename T> T decode(std::string_view bytes) {
    return Reader{bytes}.read<T>();
}

}  // namespace quantgate::wire
