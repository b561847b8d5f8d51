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
  EXPECT_ERROR(CLASSES("y\na\n\"\"\nb\n", "y", 0), TG_ERROR_FILE, "line 3, column 1 (y): the cell is empty");
}

Test(csv_classes, describes_the_columns) {
  const tg_csv_columns columns = COLUMNS("Title\n,Age,Kind,Price\n0,1,cat,$5\n1,NA,dog,$6\n2,NA,7,$7\n");
  expect_names(columns.names, "1|Age|Kind|Price");
  cr_assert_eq(columns.rows, 3);
  cr_expect_arr_eq(columns.is_text, ((bool[]){false, false, true, false}), 4);
  expect_names(COLUMNS("5,a\n").names, "1|2");
  cr_expect_eq(tg_read_csv_columns(NULL, "a", (tg_csv_options){0}).names.count, 0);
}

Test(csv_classes, asks_for_the_encoding_of_a_name_or_label_that_is_not_utf8) {
  EXPECT_ERROR(CLASSES("x,y\n1,tea\n2,caf\xE9\n", "y", 0), TG_ERROR_FILE, "line 3, column 2 (y): it is not UTF-8");
  EXPECT_ERROR(CLASSES("ann\xE9"
                       "e\na\n",
                       "ann\u00E9e", 0),
               TG_ERROR_FILE, "set the option encoding");
  EXPECT_ERROR(COLUMNS("x,\xB5m\n1,2\n"), TG_ERROR_FILE, "line 1, column 2: it is not UTF-8");
  EXPECT_VALUES(CLASSES("R\xE9sum\xE9\nnote,x,y\n\xE9,1,b\n\xE8,2,a\n", "y", 0), 1, 0);
  EXPECT_VALUES(CLASSES("x,\xB5m\n1,tea\n2,\x80\x80\n", "\u00B5m", .encoding = "windows-1252"), 0, 1);
  expect_names(names, "tea|\u20AC\u20AC");
  EXPECT_VALUES(CLASSES("x|y\n1|\x83\x7C\n", "y", .encoding = "SHIFT_JIS"), 0);  // its second byte is the delimiter
  expect_names(names, "\u30DD");
  const char *wide = scratch_file("wide", BYTES("\xFF\xFEx\0\t\0y\0\r\0\n\0"
                                                "1\0\t\0"
                                                "2\0"));
  EXPECT_VALUES(tg_read_csv(t, wide, TG_F32, (tg_csv_options){.encoding = "UTF-16"}), 1, 2);
  EXPECT_ERROR(CLASSES("y\n\xE9\n", "y", .encoding = "ASCII"), TG_ERROR_FILE, "byte 3 is not ASCII");
  EXPECT_ERROR(CLASSES("y\na\n", "y", .encoding = "runes"), TG_ERROR_ARGUMENT, "\"runes\"");
}

Test(csv_classes, asks_about_accents_that_are_spelled_in_two_ways) {
  EXPECT_ERROR(CLASSES("y\ncaf\u00E9\ncafe\u0301\n", "y", 0), TG_ERROR_FILE, "spell accents in two ways");
  EXPECT_VALUES(CLASSES("y\ncaf\u00E9\ncafe\u0301\n", "y", .ignore_case = TG_CSV_NO), 1, 0);
  EXPECT_VALUES(CLASSES("y\nthe\u0301\ncafe\u0301\n", "y", 0), 1, 0);
}

Test(csv_classes, keeps_labels_with_spaces_or_a_leading_hash) {
  EXPECT_VALUES(CLASSES("my kind\nclass 2\nclass 1\n", "my kind", 0), 1, 0);
  EXPECT_VALUES(CLASSES("seat,x\n# 2,5\nfront,6\n# 1,7\n", "seat", 0), 1, 2, 0);
}

Test(csv_classes, does_not_guess_the_header_of_a_table_of_text) {
  EXPECT_ERROR(COLUMNS("red,cat\nblue,dog\nred,emu\n"), TG_ERROR_FILE, "line 1 could be a header or data");
  EXPECT_VALUES(CLASSES("Pets,\ncolour,kind\nred,dog\nblue,cat\n", "kind", .header = TG_CSV_YES), 1, 0);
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
