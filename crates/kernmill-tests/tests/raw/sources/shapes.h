#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string>

#ifdef __CUDACC__
#define BOTH __host__ __device__
#else
#define BOTH
#endif
#define CHECK(call) do { if (call) exit(EXIT_FAILURE); } while (0)

#ifdef __cplusplus
extern "C" {
#endif
void load(const char *path, FILE *log);
#ifdef __cplusplus
}
#endif

class Circle {
    float diameter;
    int colour;

public:
    Circle() = default;
    __host__ explicit Circle(const std::string &text) : diameter{std::stof(text)}, colour(0) {}
    BOTH float radius() const { return diameter / 2; }
    void print() const;
    friend std::ostream &operator<<(std::ostream &out, const Circle &circle) { return out << circle.diameter; }
};
static_assert(sizeof(Circle) == 8, "both fields are kept");

inline void Circle::print() const { fprintf(stderr, "%f\n", diameter); }

struct Stopwatch {
    struct timeval start;
    Stopwatch() { gettimeofday(&start, NULL); }
};

template <class T> struct Scale { static constexpr int value = 1; };
template <> struct Scale<double> { static constexpr int value = 10; };

constexpr float squared(float x) { return x * x; }
