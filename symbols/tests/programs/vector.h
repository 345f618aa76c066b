#pragma once

namespace game {
struct Vector {
    float x, y;
    __attribute__((always_inline)) float dot(const Vector &other) const { return x * other.x + y * other.y; }
};

template <class T> __attribute__((always_inline)) inline T length_squared(const Vector &v) { return v.dot(v); }
}
