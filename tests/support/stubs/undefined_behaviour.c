/* Ends a launch of generated C at the first thing that C leaves undefined. The launch must have only one thread. */
#include <setjmp.h>

typedef void stub_entry(const void* grid, const void* block, void** arguments);

static _Thread_local jmp_buf escape;
static _Thread_local const char* failure;

/* Gives what went wrong, or null. */
const char* stub_checked(stub_entry* entry, const void* grid, const void* block, void** arguments) {
    failure = 0;
    if (!setjmp(escape)) entry(grid, block, arguments);
    return failure;
}

/* clang's sanitizer calls these. */
#define UNDEFINED(name, what) \
    void __ubsan_handle_##name##_minimal(void) { failure = "undefined behaviour: " what, longjmp(escape, 1); }
UNDEFINED(add_overflow, "a signed sum overflowed")
UNDEFINED(sub_overflow, "a signed difference overflowed")
UNDEFINED(mul_overflow, "a signed product overflowed")
UNDEFINED(negate_overflow, "a negation overflowed")
UNDEFINED(divrem_overflow, "a division by zero, or one that overflowed")
UNDEFINED(shift_out_of_bounds, "a shift is out of range")
UNDEFINED(float_cast_overflow, "a float is out of an integer's range")
UNDEFINED(out_of_bounds, "an index is outside an array")
UNDEFINED(type_mismatch, "a misaligned access")
UNDEFINED(load_invalid_value, "a bool is neither true nor false")
UNDEFINED(invalid_builtin, "a built-in has no result for its argument")
UNDEFINED(vla_bound_not_positive, "an array has no elements")
UNDEFINED(builtin_unreachable, "unreachable code was reached")
