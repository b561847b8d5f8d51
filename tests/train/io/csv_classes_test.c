// tg_read_csv_classes and tg_read_csv_columns.
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(csv_classes);

static tg_names names;

#define FILE_OF(text) scratch_file("a.csv", text, strlen(text))
#define CLASSES(text, column, ...) tg_read_csv_classes(t, FILE_OF(text), column, (tg_csv_options){__VA_ARGS__}, &names)
#define COLUMNS(text) tg_read_csv_columns(t, FILE_OF(text), (tg_csv_options){0})

static void expect_names(tg_names list, const char *expected) {
  char joined[200] = "", *end = joined;
  for (int i = 0; i < list.count; i++) end += sprintf(end, "%s%s", i ? "|" : "", list.at[i]);
  cr_expect_str_eq(joined, expected, "%s", joined);
}

Test(csv_classes, numbers_the_labels_in_sorted_order) {
  const tg_tensor classes = CLASSES("x;Kind\n1;dog\n2; Emu\n3;\"cat; \"\"big\"\"\"\n4;dog \n", "kind", 0);
  EXPECT_SHAPE(classes, TG_DIMS(4));
  cr_expect_eq(tg_dtype_of(classes), TG_I64);
  EXPECT_VALUES(classes, 1, 2, 0, 1);
  expect_names(names, "cat; \"big\"|dog|Emu");
  EXPECT_VALUES(tg_read_csv_classes(t, FILE_OF("1,b\n2,a\n"), "2", (tg_csv_options){0}, NULL), 1, 0);
}

Test(csv_classes, takes_numbers_by_value_but_long_identifiers_as_text) {
  EXPECT_VALUES(CLASSES("y\n10\n2\n-1\n2.0\n", "y", 0), 2, 1, 0, 1);
  expect_names(names, "-1|2|10");
  EXPECT_VALUES(CLASSES("y\n9007199254740993\n9007199254740992\n", "y", 0), 1, 0);
}

Test(csv_classes, asks_about_labels_that_differ_only_in_case) {
  const char *text = "y\nyes\nNo\nYES\n";
  EXPECT_ERROR(CLASSES(text, "y", 0), TG_ERROR_FILE,
               "line 4, column 1 (y): \"YES\" and \"yes\" could be one class or two");
  cr_expect_eq(names.count, 0);
  EXPECT_VALUES(CLASSES(text, "y", .ignore_case = TG_CSV_YES), 1, 0, 1);
  expect_names(names, "No|yes");
  EXPECT_VALUES(CLASSES(text, "y", .ignore_case = TG_CSV_NO), 2, 0, 1);
}

Test(csv_classes, keeps_the_numbering_of_given_classes) {
  const char *const given[] = {"emu", "cat", "dog", "emu"};
  EXPECT_VALUES(CLASSES("y\ndog\nemu\n", "y", .classes = {given, 3}), 2, 0);
  expect_names(names, "emu|cat|dog");
  EXPECT_ERROR(CLASSES("y\ndog\nfox\n", "y", .classes = {given, 3}), TG_ERROR_FILE, "line 3, column 1 (y): \"fox\"");
  EXPECT_ERROR(CLASSES("y\ndog\n", "y", .classes = {given, 4}), TG_ERROR_ARGUMENT, "\"emu\" twice");
  EXPECT_VALUES(CLASSES("x;y\n0;1,5\n0;7,0\n", "y", .classes = {(const char *[]){"7", "1.5"}, 2}), 1, 0);
}

Test(csv_classes, refuses_an_empty_label) {
  EXPECT_ERROR(CLASSES("x,y\n1,a\n2,\n", "y", 0), TG_ERROR_FILE, "line 3, column 2 (y): the cell is empty");
  EXPECT_ERROR(CLASSES("y\na\n", NULL, 0), TG_ERROR_ARGUMENT, "null");
}

Test(csv_classes, describes_the_columns) {
  const tg_csv_columns columns = COLUMNS("Title\n,Age,Kind,Price\n0,1,cat,$5\n1,NA,dog,$6\n2,NA,7,$7\n");
  expect_names(columns.names, "1|Age|Kind|Price");
  cr_assert_eq(columns.rows, 3);
  cr_expect_arr_eq(columns.is_text, ((bool[]){false, false, true, false}), 4);
  expect_names(COLUMNS("5,a\n").names, "1|2");
  cr_expect_eq(tg_read_csv_columns(NULL, "a", (tg_csv_options){0}).names.count, 0);
}

Test(csv_classes, finds_the_header_of_a_table_of_text_only_with_evidence) {
  cr_expect_eq(COLUMNS("red,cat\nblue,dog\nred,emu\n").rows, 3);
  cr_expect_eq(COLUMNS("kind\na\na\na\na\na\na\nb\nb\nb\nb\nb\nb\n").rows, 12);
  EXPECT_ERROR(COLUMNS("red,cat\nblue,dog\n"), TG_ERROR_FILE, "line 1 could be a header or data");
  EXPECT_ERROR(CLASSES("red,cat\nblue,dog\n", "2", 0), TG_ERROR_FILE, "line 1 could be a header or data");
  EXPECT_VALUES(CLASSES("red,cat\nblue,dog\n", "2", .header = TG_CSV_NO), 0, 1);
}

Test(csv_classes, does_not_take_a_label_for_a_name) {
  EXPECT_ERROR(CLASSES("x,y\n1,cat\n2,dog\n", "cat", 0), TG_ERROR_FILE, "no column \"cat\"");
  EXPECT_ERROR(COLUMNS("unknown,cat\n1,dog\n2,cat\n"), TG_ERROR_FILE, "line 1 could be a header or data");
}

Test(csv_classes, a_missing_number_is_no_class) {
  const tg_csv_options plain = {0}, listed = {.classes = {(const char *[]){"0", "1", "NA"}, 3}};
  const char *path = scratch_file("gap.csv", BYTES("x,y\n1,0\n2,NA\n3,1\n"));
  EXPECT_ERROR(tg_read_csv_classes(t, path, "y", plain, NULL), TG_ERROR_FILE, "line 3, column 2 (y): \"NA\"");
  EXPECT_VALUES(tg_read_csv_classes(t, path, "y", listed, NULL), 0, 2, 1);
  path = scratch_file("regions.csv", BYTES("x,y\n1,EU\n2,NA\n3,NA\n"));
  EXPECT_VALUES(tg_read_csv_classes(t, path, "y", plain, NULL), 0, 1, 1);
}
