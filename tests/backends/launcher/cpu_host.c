/* Calls the launchers of cpu.sarek, which is built with warps of 8 lanes. It is both C and C++. */
#include "check.h"
#include "cpu_cpu_launcher.h"

#define REFUSED(call, words) CHECK((refusal = (call)) != NULL && strstr(refusal, words))

int main(void) {
    const sarek_shape one = sarek_make_shape(1, 1, 1), two = sarek_make_shape(2, 1, 1);
    const char* refusal;
    int32_t a[1000], b[1000], m[3][5] = {{0}}, workspace[1000];
    double out[5];
    for (int i = 0; i < 1000; i++) a[i] = i, b[i] = -1;

    REFUSED(add_run(a, 3, b, 4, 1), "Vector.length a = Vector.length b");
    REFUSED(add_run(b, 3, b + 2, 3, 1), "overlaps");
    REFUSED(add_run(NULL, 3, b, 3, 1), "null");
    REFUSED(add_run(a, (size_t)1 << 31, b, (size_t)1 << 31, 1), "too long");
    REFUSED(add_run_on(one, sarek_make_shape(32, 33, 1), a, 3, b, 3, 1), "block");
    REFUSED(add_run_on(sarek_make_shape(-1, 1, 1), one, a, 3, b, 3, 1), "grid");
    REFUSED(lanes_run_on(one, sarek_make_shape(12, 1, 1), b, 12), "block");
    REFUSED(twice_run(a, 1000, b, 1000, 2, workspace, 3999), "too small");
    REFUSED(twice_run(a, 1000, b, 1000, 2, a, 4000), "overlaps");
    CHECK(!add_run(NULL, 0, NULL, 0, 1) && b[0] == -1 && b[2] == -1);

    CHECK(!add_run_on(two, two, a, 1000, b, 1000, 5) && b[3] == 8 && b[4] == -1);
    for (int skew = 0; skew < 4; skew++) {
        CHECK(!add_run(a + skew, 995, b, 995, 7));
        for (int i = 0; i < 1000; i++) CHECK(b[i] == (i < 995 ? i + skew + 7 : -1));
    }
    CHECK(twice_workspace_size(1000, 1000, 2) == sizeof workspace);
    CHECK(!twice_run(a, 1000, b, 1000, 2, workspace, sizeof workspace) && b[0] == 3 && b[999] == 1002);
    CHECK(!lanes_run_on(one, sarek_make_shape(16, 1, 1), b, 16) && b[0] == 7 && b[15] == 7);
    CHECK(!number_run(&m[1][1], 2, 3, 5) && m[1][2] == 1 && m[2][3] == 12 && m[2][4] == 0 && m[2][0] == 0);
    CHECK(!run_run() && !launch_run(1, 2, 3, 4, 5));
    CHECK(!without_grid_run(two, &m[0][0], 3, 5, 5) && m[0][0] == 2);

    /* The 16-bit floats are 1.5 and 2. */
    CHECK(!values_run(out, 5, cpu_point_make(0.5f, 2), cpu_change_make_Move(cpu_point_make(1, 9)),
                      cpu_option_float32_make_Some(0.25f), cpu_small_make(0x3E00, 0x4000, -3, 1), 1));
    CHECK(out[0] == 2.5 && out[1] == 9 && out[2] == 0.25 && out[3] == 3.5 && out[4] == -3);
    CHECK(!in_registers_run(cpu_option_float64_make_Some(0.1), cpu_side_make_Both(cpu_pair_float32_float32_make(5, 3)),
                            out, 3, 7));
    CHECK(out[0] == 0.1 && out[1] == 2 && out[2] == 7);
    puts("done");
    return 0;
}
