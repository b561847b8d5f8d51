// Reading a text as CSV on the suite's tape.
#pragma once

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

#define NAMES(...) \
  .columns = (const char *[]){__VA_ARGS__}, .column_count = sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)
#define FILE_OF(text) scratch_file("a.csv", text, strlen(text))
#define READ_AS(dtype, text, ...) tg_read_csv(t, FILE_OF(text), dtype, (tg_csv_options){__VA_ARGS__})
#define READ_WITH(text, ...) READ_AS(TG_F64, text, __VA_ARGS__)
#define READ(text) READ_WITH(text, 0)
#define EXPECT_REFUSED(text, words) EXPECT_ERROR(READ(text), TG_ERROR_FILE, words)
