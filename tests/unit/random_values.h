#pragma once

// Walks every number, string, list and option inside a plain struct.

#include "base/wire.h"
#include "quant/random.h"

namespace quantgate {

/// Fills every field. Lists get one or two items, so that their fields can be reached too.
template <typename T> void randomize(T& value, Random& random) {
    if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
        value = static_cast<T>(random.between(0, 1));
    } else if constexpr (wire::Number<T>) {
        value = static_cast<T>(random.between(1, 100));
    } else if constexpr (wire::Variant<T>) {
        std::visit([&](auto& held) { randomize(held, random); }, value);
    } else if constexpr (wire::Spelt<T>) {
        value = T(std::to_string(random.next()));
    } else if constexpr (wire::Optional<T>) {
        typename T::value_type item{};
        randomize(item, random);
        value = item;
    } else if constexpr (wire::Sequence<T>) {
        for (int count = random.between(1, 2); count > 0; --count) {
            if constexpr (requires { typename T::mapped_type; }) {
                typename T::key_type key{};
                randomize(key, random);
                randomize(value[key], random);
            } else {
                value.resize(value.size() + 1);
                randomize(value.back(), random);
            }
        }
    } else if constexpr (requires { typename T::first_type; }) {
        randomize(value.first, random);
        randomize(value.second, random);
    } else {
        wire::with_fields(value, [&](auto&... fields) { (randomize(fields, random), ...); });
    }
}

/// Makes one small change: the one numbered `wanted` among all that could be made.
struct Mutator {
    int wanted = 0;
    int seen = 0;
    bool in_location = false;  ///< Whether the change was to where a file lies.

    template <typename T> void visit(T& value, bool unkeyed = false) {
        const auto chosen = [&] {
            in_location |= seen == wanted && unkeyed;
            return seen++ == wanted;
        };
        if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
            value = chosen() ? static_cast<T>(1 - static_cast<int>(value)) : value;
        } else if constexpr (wire::Number<T>) {
            value = static_cast<T>(chosen() ? value + 1 : value);
        } else if constexpr (wire::Variant<T>) {
            std::visit([&](auto& held) { visit(held, unkeyed); }, value);
        } else if constexpr (wire::Optional<T>) {
            if (chosen()) {
                value.reset();
            } else if (value) {
                visit(*value, unkeyed);
            }
        } else if constexpr (wire::Sequence<T>) {
            if (chosen()) {
                value.erase(value.begin());
            }
            for (auto& item : value) {
                visit(item, unkeyed);
            }
        } else if constexpr (requires { typename T::first_type; }) {
            if constexpr (!std::is_const_v<typename T::first_type>) {
                visit(value.first, unkeyed);
            }
            visit(value.second, unkeyed);
        } else {
            wire::with_fields(
                value, [&](auto&... fields) { (visit(fields, unkeyed || wire::Unkeyed<T>), ...); });
        }
    }
};

}  // namespace quantgate
