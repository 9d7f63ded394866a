/* What a Vulkan or Metal host uses: no SDK is included. */
#include <errno.h>

#include "check.h"
#include "layer.h"
#include "layer.h"
#include "other/layer.h"

int main(void) {
    const scale_args args = scale_pack(700, 10, 2.0f);
    const scale_args too_long = scale_pack((size_t)INT32_MAX + 1, 10, 2.0f);
    const scale_args overhanging = scale_pack(INT32_MAX, 10, 2.0f);
    const per_warp_args warps = per_warp_pack(64);
    layer_args given = layer_pack(700, 702, 2);
    layer_plan plan;

    CHECK(sizeof(layer_particle) == 24 && sizeof(layer_shape) == 24 && sizeof(b_layer_particle) == 24);
    CHECK(layer_shape_make_Int(5).tag == layer_shape_Int && layer_shape_Box == 2);
    CHECK(scale_y_BINDING == 1 && scale_ARGS_SIZE == 12 && scale_ARGS_ARE_PUSH_CONSTANTS && nothing_ARGS_SIZE == 0);
    CHECK(strcmp(norm_ENTRY, "sarek_norm") == 0 && strcmp(b_scale_ENTRY, "b_scale") == 0);
    CHECK(args.x_len == 700 && scale_grid(&args).x == 3 && scale_block().x == 256 && b_scale_block().x == 128);
    CHECK(scale_grid(&too_long).x < 0 && scale_grid(&overhanging).x < 0);
    CHECK(per_warp_grid_for(&warps, per_warp_block(), 8).x == 2);
    CHECK(!per_warp_accepts(sarek_make_shape(1, 1, 1), sarek_make_shape(48, 1, 1), 32));
    CHECK(!norm_accepts(sarek_make_shape(1, 1, 1), scale_block(), 32));

    CHECK(layer_make_plan(&given, 32, &plan));
    CHECK(plan.u_len == 702 && plan.v_offset == 3072 && plan.args_2.step == 2 && plan.grid_0.x == 3);
    CHECK(layer_workspace_size(700, 702, 2) == 3072 + 702 * 4);
    given.extra = 0;
    CHECK(!layer_make_plan(&given, 32, &plan));
    given.extra = -701;
    CHECK(!layer_make_plan(&given, 32, &plan));
    return 0;
}
