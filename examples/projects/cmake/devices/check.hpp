#pragma once

#include <cstdio>
#include <cstdlib>

// Ends the program if a call fails. Success is 0 in all three APIs.
#define CHECK(call) check(static_cast<int>(call), #call)

inline void check(int status, const char* what) {
    if (status == 0) return;
    std::fprintf(stderr, "%s failed with %d\n", what, status);
    std::exit(EXIT_FAILURE);
}

[[noreturn]] inline void refuse(const char* reason) {
    std::fprintf(stderr, "%s\n", reason);
    std::exit(EXIT_FAILURE);
}
