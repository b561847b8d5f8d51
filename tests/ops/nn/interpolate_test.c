// Resizing: worked examples, types, edges and errors.
#include "tests/support/expect.h"

TAPE_SUITE(interpolate);

Test(interpolate, doubles_a_line_in_each_mode) {
  const tg_tensor x = VECTOR(TG_F32, 0, 12);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(4), TG_NEAREST), 0, 0, 12, 12);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(4), TG_LINEAR), 0, 3, 9, 12);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(5), TG_LINEAR_CORNERS), 0, 3, 6, 9, 12);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(1), TG_LINEAR), 6);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(1), TG_LINEAR_CORNERS), 0);
}

Test(interpolate, an_element_reaches_only_the_places_that_share_in_it) {
  const tg_tensor x = VECTOR(TG_F32, 1, INFINITY, 3, NAN);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(7), TG_LINEAR_CORNERS), 1, INFINITY, INFINITY, INFINITY, 3, NAN, NAN);
}

Test(interpolate, labels_keep_their_type_and_blends_are_floats) {
  const tg_tensor x = TENSOR(TG_U8, TG_DIMS(1, 2), 254, 255), labels = tg_interpolate(x, TG_DIMS(2, 3), TG_NEAREST);
  cr_expect_eq(tg_dtype_of(labels), TG_U8);
  EXPECT_VALUES(labels, 254, 254, 255, 254, 254, 255);
  EXPECT_VALUES(tg_interpolate(x, TG_DIMS(1, 1), TG_LINEAR), 254.5);
  cr_expect_eq(tg_dtype_of(tg_interpolate(tg_cast(x, TG_BF16), TG_DIMS(3), TG_LINEAR)), TG_BF16);
  EXPECT_SHAPE(tg_interpolate(tg_zeros(t, TG_F32, TG_DIMS(0, 2, 2), NULL), TG_DIMS(3, 4), TG_LINEAR), TG_DIMS(0, 3, 4));
}

Test(interpolate, errors_name_their_cause) {
  const tg_tensor x = VECTOR(TG_F32, 1, 2);
  EXPECT_ERROR(tg_interpolate(x, TG_DIMS(2, 2), TG_LINEAR), TG_ERROR_SHAPE, "interpolate: x [2] has fewer axes");
  EXPECT_ERROR(tg_interpolate(x, TG_DIMS(1, 2, 3), TG_LINEAR), TG_ERROR_ARGUMENT, "size has 3 numbers");
  EXPECT_ERROR(tg_interpolate(x, TG_DIMS(0), TG_LINEAR), TG_ERROR_ARGUMENT, "must be 1 or more");
  EXPECT_ERROR(tg_interpolate(x, TG_DIMS(INT64_MAX), TG_LINEAR), TG_ERROR_SHAPE, "");
  EXPECT_ERROR(tg_interpolate(x, TG_DIMS(3), (tg_interpolation)7), TG_ERROR_ARGUMENT, "mode 7");
  EXPECT_ERROR(tg_interpolate(tg_slice(x, 0, 0, 0, 1), TG_DIMS(3), TG_NEAREST), TG_ERROR_SHAPE, "is empty");
}
